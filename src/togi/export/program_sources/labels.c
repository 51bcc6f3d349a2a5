#include "labels.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

enum { MOST_BYTES = 1 << 26, IMAGENET_CLASSES = 1000 };
static const char byte_order_mark[] = "\xEF\xBB\xBF";

struct lines {
    char **text;
    size_t count;
};

static char *trimmed(char *start, char *end)
{
    while (end > start && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *end = 0;
    return start + strspn(start, " \t");
}

/* Cuts the text in place. Blank lines at the end do not count. */
static struct lines split(char *text)
{
    size_t most = 1, found = 0;
    for (const char *at = text; *at; at++)
        most += *at == '\n' || *at == '\r';
    struct lines lines = {allocate(most, sizeof(char *)), 0};
    while (*text) {
        char *end = text + strcspn(text, "\r\n"), *next = end + strspn(end, "\r");
        next += *next == '\n';
        if (*(lines.text[found++] = trimmed(text, end)))
            lines.count = found;
        text = next;
    }
    return lines;
}

static struct lines without_blanks(struct lines lines)
{
    struct lines filled = {allocate(lines.count + 1, sizeof(char *)), 0};
    for (size_t n = 0; n < lines.count; n++)
        if (*lines.text[n])
            filled.text[filled.count++] = lines.text[n];
    return filled;
}

/* Null unless the line is `index`, a separator and a name. */
static char *after_index(char *line, size_t index)
{
    char *end;
    if (strtoull(line, &end, 10) != index || end == line)
        return NULL;
    size_t separator = strspn(end, " \t:,;.)=|");
    return separator ? end + separator : NULL;
}

/* Only if the lines count up from `first`, since a name may start with a number. */
static void drop_indices(struct lines lines, size_t first)
{
    for (size_t n = 0; n < lines.count; n++)
        if (!after_index(lines.text[n], first + n))
            return;
    for (size_t n = 0; n < lines.count; n++)
        lines.text[n] = after_index(lines.text[n], first + n);
}

/* ImageNet's class 0 for "background" may be in the model, in the file, or in both. */
static bool lacks_background(struct lines lines, size_t classes)
{
    return lines.count == IMAGENET_CLASSES && classes == lines.count + 1 &&
           !strstr(lines.text[0], "background") && !strstr(lines.text[0], "dummy");
}

static bool has_spare_background(struct lines lines, size_t classes)
{
    return lines.count == classes + 1 && (classes == IMAGENET_CLASSES || strstr(lines.text[0], "background"));
}

const char *const *read_labels(const char *path, size_t classes)
{
    struct bytes content = read_file(path, MOST_BYTES);
    char *text = (char *)content.data;
    if (strlen(text) < content.size)
        fail("'%s' is not a text file in UTF-8. Save it so, with one label on each line.", path);
    if (!strncmp(text, byte_order_mark, strlen(byte_order_mark)))
        text += strlen(byte_order_mark);

    struct lines all = split(text), lines = without_blanks(all);
    drop_indices(lines, 0);
    drop_indices(lines, 1);
    size_t missing = lacks_background(lines, classes), spare = has_spare_background(lines, classes);
    if (lines.count + missing != classes + spare) {
        if (all.count != classes)
            fprintf(stderr, "WARN: '%s' has %llu labels, but the model has %llu classes.\n", path,
                    (unsigned long long)lines.count, (unsigned long long)classes);
        lines = all; /* Some files hold the place of an unused class with a blank line. */
    }
    const char **labels = allocate(classes + 1, sizeof *labels);
    for (size_t n = 0; n < classes; n++) {
        size_t line = n + spare - missing;
        labels[n] = n < missing ? "background" : line < lines.count ? lines.text[line] : "";
    }
    return labels;
}
