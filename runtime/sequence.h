/* Sequences of tensors of one rank. An optional is one of at most one.
 *
 * A sequence has two slots: a record, and how many of its tensors count. Sequences share a record
 * while one is a start of the other, so adding at the end takes constant time on average.
 *
 * Each routine takes the inputs of its ONNX operator, and these numbers. */
#ifndef TL_RT_SEQUENCE_H
#define TL_RT_SEQUENCE_H

#include "heap.h"

enum {
  TL_RT_ITEM_TYPE,
  TL_RT_ITEM_RANK,
  TL_RT_SECOND_TYPE, /* the element type of the position or the sizes; 0 if they are left out */
  TL_RT_ITEM_AXIS,
  TL_RT_ITEM_FORM, /* as each routine says */
  TL_RT_NO_ROWS    /* and on: the shape of a row where there is none */
};
/* The forms of tl_rt_split_to_sequence, and the bits of that of tl_rt_concat_from_sequence. */
enum { TL_RT_BY_SIZE, TL_RT_BY_LIST, TL_RT_DROPPING_AXIS };
enum { TL_RT_NEW_AXIS = 1, TL_RT_LAST_FIRST = 2, TL_RT_MAY_BE_EMPTY = 4 };

/* The form is the number of tensors. */
TL_RT tl_rt_slot_routine tl_rt_sequence_construct;
TL_RT tl_rt_slot_routine tl_rt_sequence_insert, tl_rt_sequence_erase;
/* With a form of 1, these two take a plain tensor as a sequence of one; with -1, no input as an
 * empty one. The second gives a bool if that is its item type. */
TL_RT tl_rt_slot_routine tl_rt_sequence_at, tl_rt_sequence_length;
/* The rank is the input's. */
TL_RT tl_rt_slot_routine tl_rt_split_to_sequence;
TL_RT tl_rt_slot_routine tl_rt_concat_from_sequence;
/* Copies a tensor into the slots of one whose rank is the form. Those of the axes that it lacks are
 * -1, which tl_rt_value_at leaves out. */
TL_RT tl_rt_slot_routine tl_rt_any_rank;

#endif
