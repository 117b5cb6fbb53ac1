#include "api/compiler.h"

#include "base/list.h"

#include <stdlib.h>
#include <string.h>

static const char blanks[] = " \t\n";

typedef TL_LIST(const char *) word_list;

const char *tl_compiler_command(void) {
  const char *command = getenv("CC");
  return command && command[strspn(command, blanks)] ? command : "cc";
}

/* Quotes keep blanks in a word. Nothing else is special. */
static void add_words(tl_arena *arena, const char *text, word_list *words) {
  char *to = tl_arena_alloc(arena, strlen(text) + 1, 1);
  for (text += strspn(text, blanks); *text; text += strspn(text, blanks), to++) {
    TL_PUSH(arena->context, words, to);
    for (char quote = 0; *text && (quote || !strchr(blanks, *text)); text++) {
      if (*text == quote) {
        quote = 0;
      } else if (!quote && (*text == '"' || *text == '\'')) {
        quote = *text;
      } else {
        *to++ = *text;
      }
    }
  }
}

tl_process *tl_start_compiler(tl_context *context, const char *flags,
                              const char *const *arguments) {
  tl_arena arena = {.context = context};
  word_list words = {0};
  add_words(&arena, tl_compiler_command(), &words);
  add_words(&arena, TL_C_FLAGS, &words);
  add_words(&arena, flags, &words);
  do {
    TL_PUSH(context, &words, *arguments);
  } while (*arguments++);
  tl_process *process = tl_start_process(context, words.items, "the C compiler",
                                         "install gcc or clang, or name one in CC");
  TL_LIST_FREE(context, &words);
  tl_arena_free(&arena);
  return process;
}
