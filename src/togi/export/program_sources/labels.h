/* Reads class names from a text file with one on each line. */
#ifndef LABELS_H
#define LABELS_H

#include <stddef.h>

/* A name for each class. A file of another length gives a warning, and empty names beyond its end. */
const char *const *read_labels(const char *path, size_t classes);

#endif
