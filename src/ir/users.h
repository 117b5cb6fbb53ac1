/* Who uses each value of a region, as it stands when the table is made. */
#ifndef TL_IR_USERS_H
#define TL_IR_USERS_H

#include "ir/ir.h"

typedef struct {
  size_t count;     /* an op that takes the value twice counts twice */
  const tl_op *ops; /* in order; none stands for a yield */
} tl_user_list;

typedef struct {
  size_t value_count;
  size_t *starts;
  tl_op *ops;
} tl_users;

/* Counts the operands and yields of the region and of all regions inside it. */
tl_users tl_find_users(tl_module *module, tl_region region);
/* A value that is newer than the table has none. */
tl_user_list tl_users_of(const tl_users *users, tl_value value);
void tl_users_free(tl_module *module, tl_users *users);

#endif
