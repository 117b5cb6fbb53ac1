/* Layers that carry a state from one step of a sequence to the next. */
#ifndef TL_RT_RECURRENT_H
#define TL_RT_RECURRENT_H

#include "elements.h"

/* The inputs of RNN, GRU and LSTM. */
enum {
  TL_RT_X,
  TL_RT_W,
  TL_RT_R,
  TL_RT_BIAS,
  TL_RT_LENGTHS,
  TL_RT_FIRST_H,
  TL_RT_FIRST_C,
  TL_RT_PEEPHOLES
};
/* A kind of cell is its number of gates. */
enum { TL_RT_RNN = 1, TL_RT_GRU = 3, TL_RT_LSTM = 4 };
enum { TL_RT_SIGMOID, TL_RT_TANH, TL_RT_RELU, TL_RT_HARD_SIGMOID };
/* Its numbers. The activations take 2 bits each, and 6 bits for each direction. The clip is the
 * bits of a float. The variant is linear_before_reset for a GRU, and input_forget for an LSTM. */
enum {
  TL_RT_CELL,
  TL_RT_BACKWARD,
  TL_RT_BATCH_FIRST,
  TL_RT_ACTIVATIONS,
  TL_RT_CLIP,
  TL_RT_VARIANT
};

/* RNN, GRU and LSTM, in f32. */
TL_RT tl_rt_routine tl_rt_recur;

#endif
