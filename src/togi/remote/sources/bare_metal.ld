/* Lays a program out on an emulated board. The script that includes this gives BOOT, FLASH and RAM. */

SECTIONS
{
    .boot : { KEEP(*(.boot)) } > BOOT
    .text : { *(.text .text.*) } > FLASH
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } > FLASH
    .data : { *(.data .data.* .sdata .sdata.* .got .got.*) } > RAM
    .bss (NOLOAD) : { *(.bss .bss.* .sbss .sbss.* COMMON) } > RAM
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame* .note.*) }
}

stack_top = ORIGIN(RAM) + LENGTH(RAM);
