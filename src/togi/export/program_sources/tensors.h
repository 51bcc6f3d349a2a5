/* Reads, describes and makes up the values of tensors. */
#ifndef TENSORS_H
#define TENSORS_H

#include <stdio.h>

#include "model.h"
#include "support.h"

size_t tensor_bytes(const struct tensor *tensor);
void describe_tensor(FILE *stream, const struct tensor *tensor);
double element_at(const struct tensor *tensor, const void *values, size_t index);

/* Fails unless the file has exactly the input's size. */
struct bytes read_input(int index, const char *path);

/* The same values as togi makes for the stored answer. */
struct bytes random_input(int index, struct range range);

#endif
