/* The passes over tensor operators, and the driver that runs any list of passes. */
#ifndef TL_PASSES_PASSES_H
#define TL_PASSES_PASSES_H

#include "ir/ir.h"

typedef struct {
  bool exact;       /* no rewrite may change rounding */
  bool verify_each; /* run the verifier after each pass */
  /* If set, gets the printed module after each pass whose name is `print_after`, or after every
   * pass if that is "all". */
  void (*print)(void *user, const char *pass, const char *text);
  void *user;
  const char *print_after;
} tl_pass_options;

#endif
