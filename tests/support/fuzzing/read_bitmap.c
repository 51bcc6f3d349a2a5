/* Reads a BMP file and scales it for a model's input, as an exported program's `classify` does. */
#include <sanitizer/asan_interface.h>
#include <stdlib.h>

#include "picture_input.h"
#include "tensors.h"

static const int64_t shape[] = {1, 5, 7, 3};
static const struct tensor input = {"picture", "uint8", KIND_UNSIGNED, 1, 4, shape, 5 * 7 * 3};
const struct model model = {.input_count = 1, .inputs = &input};

const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}

/* The file's buffer has room to spare, in which a read past its end would go unnoticed. */
struct bytes __real_read_file(const char *path, size_t most);
struct bytes __wrap_read_file(const char *path, size_t most)
{
    struct bytes file = __real_read_file(path, most);
    file.data = realloc(file.data, file.size + !file.size);
    return file;
}

int main(int count, char **arguments)
{
    return !picture_input(read_bitmap(arguments[count - 1]), NULL, NULL).size;
}
