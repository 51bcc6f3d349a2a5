/* Turns a picture into the model's input as TensorFlow Lite's label_image does. */
#ifndef PICTURE_INPUT_H
#define PICTURE_INPUT_H

#include "bitmap.h"
#include "support.h"

/* Fails unless the model takes one picture. `mean` and `deviation` apply to floats alone. */
struct bytes picture_input(struct picture picture, float mean, float deviation);

#endif
