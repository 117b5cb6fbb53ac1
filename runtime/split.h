/* How a kernel's result is divided into tasks. */
#ifndef TL_RT_SPLIT_H
#define TL_RT_SPLIT_H

#include "layout.h"

typedef struct {
  int64_t batches, rows, columns;
  int64_t depth;    /* the multiplications behind one element, or their equal in time */
  int64_t max_rows; /* of one task; a multiple of TL_RT_ROW_UNIT */
  /* What a task spends to get at a row, as a number of columns' worth of work, and the reverse. A
   * negative `row_cost` means that a task must take all columns. */
  int64_t row_cost, column_cost;
} tl_rt_work;

/* One task's part. It is not empty, and `column` is a multiple of TL_RT_PANEL. */
typedef struct {
  int64_t batch, row, rows, column, columns;
  char *scratch;
} tl_rt_part;

typedef void tl_rt_part_task(const void *job, const tl_rt_part *part);

/* Calls `task` on parts that cover the work, on as many threads as it is worth. */
TL_RT void tl_rt_split(const tl_rt_machine *machine, const tl_rt_work *work, tl_rt_part_task *task,
                       const void *job);

#endif
