/* A QEMU plugin that counts executed instructions.
 *
 * At exit it logs a line "COUNT FUNCTION" for each translated block. QEMU finds the function from the
 * address ranges in the program's symbol table. Run it with `-d plugin -D LOG`, on a single thread.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Distributions leave out qemu-plugin.h, so this is the part of it that is used here. */
typedef uint64_t plugin_id;
struct tb;
struct insn;
enum { INLINE_ADD_U64 = 0, CALLBACK_READS_NO_REGISTERS = 0 };
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, struct tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct tb *, void (*)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_atexit_cb(plugin_id, void (*)(plugin_id, void *), void *data);
size_t qemu_plugin_tb_n_insns(const struct tb *);
struct insn *qemu_plugin_tb_get_insn(const struct tb *, size_t index);
const char *qemu_plugin_insn_symbol(const struct insn *);
void qemu_plugin_outs(const char *);
/* Version 2 of the interface, in QEMU 9, drops this function and refuses plugins of version 1. */
__attribute__((weak)) void qemu_plugin_register_vcpu_tb_exec_inline(struct tb *, int op, void *, uint64_t);

int qemu_plugin_version;

__attribute__((constructor)) static void choose_version(void)
{
    qemu_plugin_version = qemu_plugin_register_vcpu_tb_exec_inline ? 1 : 2;
}

struct block {
    uint64_t executions;
    uint64_t instructions;
    const char *function;
    struct block *next;
};

static struct block *blocks;

static void count_execution(unsigned cpu, void *block)
{
    (void)cpu;
    ((struct block *)block)->executions++;
}

static void instrument(plugin_id id, struct tb *tb)
{
    (void)id;
    struct block *block = malloc(sizeof *block);
    if (!block)
        abort();
    *block = (struct block){
        .instructions = qemu_plugin_tb_n_insns(tb),
        .function = qemu_plugin_insn_symbol(qemu_plugin_tb_get_insn(tb, 0)),
        .next = blocks,
    };
    blocks = block;
    if (qemu_plugin_register_vcpu_tb_exec_inline)
        qemu_plugin_register_vcpu_tb_exec_inline(tb, INLINE_ADD_U64, &block->executions, 1);
    else
        qemu_plugin_register_vcpu_tb_exec_cb(tb, count_execution, CALLBACK_READS_NO_REGISTERS, block);
}

static void report(plugin_id id, void *data)
{
    (void)id;
    (void)data;
    for (const struct block *block = blocks; block; block = block->next) {
        char line[256];
        snprintf(line, sizeof line, "%" PRIu64 " %.200s\n", block->executions * block->instructions,
                 block->function ? block->function : "?");
        qemu_plugin_outs(line);
    }
}

int qemu_plugin_install(plugin_id id, const void *emulator, int argc, char **argv)
{
    (void)emulator;
    (void)argc;
    (void)argv;
    qemu_plugin_register_vcpu_tb_trans_cb(id, instrument);
    qemu_plugin_register_atexit_cb(id, report, NULL);
    return 0;
}
