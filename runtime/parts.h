/* A model's source is normally compiled whole. tenlo's own builds use these macros:
 *
 *   TL_PARTS, TL_PART  Only one of 3 or more parts, so that they can be compiled at the same time.
 *   TL_CPU             Only the code for the kind of CPU with this number.
 *   TL_EACH_CPU(X)     Only the public functions, which choose among X(number, features, name).
 *   TL_LIBRARY         Also export NAME_interface.
 *
 * Each part has its own copy of what it uses of the runtime, which has no state. */
#ifndef TL_RT_PARTS_H
#define TL_RT_PARTS_H

#define TL_HIDDEN __attribute__((visibility("hidden")))
#ifdef __clang__
#define TL_HARDLY_OPTIMISED __attribute__((optnone, noinline))
#else
#define TL_HARDLY_OPTIMISED __attribute__((optimize("Og")))
#endif

#if defined(TL_EACH_CPU)
#define TL_HAS_STEPS 0
#define TL_HAS_ROUTINES 0
#define TL_HAS_LOOPS(group) 0
#elif defined(TL_PARTS)
#define TL_HAS_STEPS (TL_PART == 0)
#define TL_HAS_ROUTINES (TL_PART == 1)
#define TL_HAS_LOOPS(group) (TL_PART == 2 + (group) % (TL_PARTS - 2))
#else
#define TL_HAS_STEPS 1
#define TL_HAS_ROUTINES 1
#define TL_HAS_LOOPS(group) 1
#endif

#if defined(TL_PARTS) || defined(TL_EACH_CPU)
#define TL_KERNEL TL_HIDDEN
#else
#define TL_KERNEL static
#endif

#define TL_ENTRIES_FOR(number) tl_entries_##number
#define TL_ENTRIES_OF(number) TL_ENTRIES_FOR(number)
#ifdef TL_CPU
#define TL_ENTRIES TL_HIDDEN const tl_rt_entries TL_ENTRIES_OF(TL_CPU)
#else
#define TL_ENTRIES static const tl_rt_entries tl_entries
#endif

#if defined(TL_EACH_CPU) || (TL_HAS_STEPS && !defined(TL_CPU))
#define TL_HAS_FRONT 1
#else
#define TL_HAS_FRONT 0
#endif

#endif
