/* The integer Analyzer. It needs nothing else of tenlo but a context. */
#ifndef TENLO_ARITH_H
#define TENLO_ARITH_H

#include "tenlo/context.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tl_analyzer tl_analyzer;

/* An expression of one Analyzer. Index 0 is none. */
typedef struct {
  uint32_t index;
} tl_expr;

typedef enum { TL_UNKNOWN, TL_TRUE, TL_FALSE } tl_truth;

/* Both ends are included. INT64_MIN as `low` and INT64_MAX as `high` mean no bound. */
typedef struct {
  int64_t low, high;
} tl_bounds;

/* The values `coeff * k + base`. `coeff` is 0 for a constant, and never negative. */
typedef struct {
  int64_t coeff, base;
} tl_modular;

/* A plug-in view: a source of answers that the Analyzer consults after its own. It reads
 * expressions and assumptions through this header. Any callback may be NULL. */
typedef struct {
  size_t size; /* sizeof(tl_view) */
  void *user;
  tl_truth (*decide)(void *user, tl_analyzer *analyzer, tl_expr condition);
  tl_bounds (*bounds)(void *user, tl_analyzer *analyzer, tl_expr expr);
  void (*release)(void *user); /* when the Analyzer ends; it must not call tenlo */
} tl_view;

#ifdef __cplusplus
}
#endif
#endif
