/* Turns a picture into the model's input as TensorFlow Lite's label_image does. */
#ifndef PICTURE_INPUT_H
#define PICTURE_INPUT_H

#include "bitmap.h"
#include "support.h"

enum { MOST_CHANNELS = 3 };

/* Fails unless the model takes one picture. `mean` and `deviation`, by channel, apply to floats alone. */
struct bytes picture_input(struct picture picture, const float *mean, const float *deviation);

#endif
