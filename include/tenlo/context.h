/* The context, which owns all memory and holds the last error.
 *
 * Every other object is made in a context and ends with it at the latest. A context and its
 * objects may be used by one thread at a time; separate contexts share nothing. */
#ifndef TENLO_CONTEXT_H
#define TENLO_CONTEXT_H

#ifdef __cplusplus
extern "C" {
#endif

#define TL_API __attribute__((visibility("default")))

typedef struct tl_context tl_context;

typedef enum {
  TL_OK = 0,
  TL_ERROR = 1,        /* tl_context_error says what and where; the context stays usable */
  TL_OUT_OF_MEMORY = 2 /* the context can only be destroyed */
} tl_status;

/* The library's version, as "MAJOR.MINOR.PATCH". */
TL_API const char *tl_version(void);

/* Returns NULL when memory runs out. */
TL_API tl_context *tl_context_create(void);
TL_API void tl_context_destroy(tl_context *context);

/* The message of the last call that failed. It is valid until the next call on the context. */
TL_API const char *tl_context_error(const tl_context *context);

/* Asks for `report` to be called with a short phrase before each step that may take long. */
TL_API void tl_context_on_progress(tl_context *context,
                                   void (*report)(void *user, const char *step), void *user);

#ifdef __cplusplus
}
#endif
#endif
