/* The public solver: it checks what users give, and leaves the rest to src/analysis. */
#include "tenlo/solver.h"

#include "analysis/analyses.h"
#include "api/model.h"

#include <string.h>

tl_status tl_solver_create(tl_context *context, tl_solver **out_solver) {
  TL_ENTER(context);
  *out_solver = tl_new_solver(context, 0, NULL);
  return TL_LEAVE(context, true);
}

tl_status tl_solver_create_for(tl_module *module, tl_solver **out_solver) {
  TL_ENTER(module->context);
  *out_solver = tl_solved_flow(module, 0)->solver;
  return TL_LEAVE(module->context, true);
}

void tl_solver_destroy(tl_solver *solver) {
  if (!solver) return;
  if (tl_solver_owner(solver)) {
    tl_free_flow(tl_solver_owner(solver));
  } else {
    tl_free_solver(solver);
  }
}

static bool check_ready(const tl_solver *solver) {
  tl_context *context = tl_solver_context(solver);
  const tl_flow *flow = tl_solver_owner(solver);
  if (tl_running(solver)) return tl_fail(context, "a task cannot add to its solver, nor run it");
  return !flow || tl_is_current(flow) ||
         tl_fail(context, "the module has changed since its solver was made");
}

static bool run(tl_solver *solver) {
  if (!check_ready(solver)) return false;
  tl_solve(solver);
  return true;
}

tl_status tl_solver_run(tl_solver *solver) {
  TL_ENTER(tl_solver_context(solver));
  return TL_LEAVE(tl_solver_context(solver), run(solver));
}

/* Adding analyses. */

static bool check_parts(const tl_solver *solver, const tl_lattice *lattice, bool has_function) {
  tl_context *context = tl_solver_context(solver);
  if (!lattice->state_size || !lattice->join) {
    return tl_fail(context, "a lattice needs a state_size and a join");
  }
  return has_function ? check_ready(solver) : tl_fail(context, "an analysis needs its function");
}

static bool check_for_module(const tl_solver *solver, const void *unknown) {
  tl_context *context = tl_solver_context(solver);
  if (!tl_solver_owner(solver)) return tl_fail(context, "this solver was made for no module");
  return unknown || tl_fail(context, "an analysis of a module needs its unknown state");
}

static bool add_graph(tl_solver *solver, const tl_graph_analysis *given, tl_analysis **out) {
  tl_graph_analysis own = {0};
  if (!tl_read_options(tl_solver_context(solver), given, &own, sizeof own) ||
      !check_parts(solver, &own.lattice, own.run)) {
    return false;
  }
  *out = tl_add_analysis(solver, &(tl_analysis_parts){own.lattice, own.anchor_count, own.task_count,
                                                      own.task_count, own.run, .user = own.user});
  return true;
}

static bool add_sparse(tl_solver *solver, const tl_sparse_analysis *given, tl_analysis **out) {
  tl_sparse_analysis own = {0};
  if (!tl_read_options(tl_solver_context(solver), given, &own, sizeof own) ||
      !check_parts(solver, &own.lattice, own.transfer) || !check_for_module(solver, own.unknown)) {
    return false;
  }
  *out = tl_add_sparse(tl_solver_owner(solver),
                       &(tl_sparse){own.lattice, own.backward, .unknown = own.unknown,
                                    .compute = own.transfer, .user = own.user});
  return true;
}

static bool add_dense(tl_solver *solver, const tl_dense_analysis *given, tl_analysis **out) {
  tl_dense_analysis own = {0};
  if (!tl_read_options(tl_solver_context(solver), given, &own, sizeof own) ||
      !check_parts(solver, &own.lattice, own.transfer) || !check_for_module(solver, own.unknown)) {
    return false;
  }
  *out = tl_add_dense(tl_solver_owner(solver),
                      &(tl_dense){own.lattice, own.backward, .unknown = own.unknown,
                                  .transfer = own.transfer, .user = own.user});
  return true;
}

tl_status tl_solver_add_graph(tl_solver *solver, const tl_graph_analysis *description,
                              tl_analysis **out_analysis) {
  TL_ENTER(tl_solver_context(solver));
  return TL_LEAVE(tl_solver_context(solver), add_graph(solver, description, out_analysis));
}

tl_status tl_solver_add_sparse(tl_solver *solver, const tl_sparse_analysis *description,
                               tl_analysis **out_analysis) {
  TL_ENTER(tl_solver_context(solver));
  return TL_LEAVE(tl_solver_context(solver), add_sparse(solver, description, out_analysis));
}

tl_status tl_solver_add_dense(tl_solver *solver, const tl_dense_analysis *description,
                              tl_analysis **out_analysis) {
  TL_ENTER(tl_solver_context(solver));
  return TL_LEAVE(tl_solver_context(solver), add_dense(solver, description, out_analysis));
}

/* States. */

static tl_context *context_of(const tl_analysis *analysis) {
  return tl_solver_context(tl_solver_of(analysis));
}

static bool check_anchor(const tl_analysis *analysis, uint32_t anchor) {
  return anchor < tl_parts_of_analysis(analysis)->anchor_count ||
         tl_fail(context_of(analysis), "the analysis has no anchor %u", (unsigned)anchor);
}

static bool read_state(tl_analysis *analysis, uint32_t anchor, void *out_state) {
  if (!check_anchor(analysis, anchor)) return false;
  memcpy(out_state, tl_state(analysis, anchor), tl_parts_of_analysis(analysis)->lattice.state_size);
  return true;
}

static bool raise_state(tl_analysis *analysis, uint32_t anchor, const void *state, bool may_widen) {
  if (tl_running(tl_solver_of(analysis)) != analysis) {
    return tl_fail(context_of(analysis), "only its own tasks may raise the states of an analysis");
  }
  if (!check_anchor(analysis, anchor)) return false;
  tl_raise(analysis, anchor, state, may_widen);
  return true;
}

static bool read_value(tl_analysis *analysis, tl_value value, void *out_state) {
  const tl_flow *flow = tl_solver_owner(tl_solver_of(analysis));
  const tl_analysis_parts *parts = tl_parts_of_analysis(analysis);
  if (!flow || parts->space != &flow->slots) {
    return tl_fail(context_of(analysis), "only a sparse analysis has states for values");
  }
  /* One that has been erased since has no type, by which to count its slots. */
  if (value.index >= flow->value_count || !flow->slot_of[value.index] ||
      !tl_type_of(flow->module, value)) {
    return tl_fail(context_of(analysis), "the program has no value %u", (unsigned)value.index);
  }
  memset(out_state, 0, parts->lattice.state_size);
  tl_join_slots(analysis, tl_slots_of(flow, value), out_state);
  return true;
}

static bool read_at(tl_analysis *analysis, tl_op op, bool after, void *out_state) {
  const tl_flow *flow = tl_solver_owner(tl_solver_of(analysis));
  if (!flow || tl_parts_of_analysis(analysis)->space != &flow->points) {
    return tl_fail(context_of(analysis), "only a dense analysis has states between ops");
  }
  if (!tl_is_current(flow) || op.index >= flow->op_count || !flow->ops[op.index].point ||
      !tl_ir_kind(flow->module, op) || tl_code(flow->module, op) == TL_OP_DEF) {
    return tl_fail(context_of(analysis), "no function that was analysed has op %u",
                   (unsigned)op.index);
  }
  return read_state(analysis, after ? tl_point_after(flow, op) : flow->ops[op.index].point,
                    out_state);
}

tl_status tl_analysis_read(tl_analysis *analysis, uint32_t anchor, void *out_state) {
  TL_ENTER(context_of(analysis));
  return TL_LEAVE(context_of(analysis), read_state(analysis, anchor, out_state));
}

tl_status tl_analysis_raise(tl_analysis *analysis, uint32_t anchor, const void *state,
                            bool may_widen) {
  TL_ENTER(context_of(analysis));
  return TL_LEAVE(context_of(analysis), raise_state(analysis, anchor, state, may_widen));
}

tl_status tl_analysis_read_value(tl_analysis *analysis, tl_value value, void *out_state) {
  TL_ENTER(context_of(analysis));
  return TL_LEAVE(context_of(analysis), read_value(analysis, value, out_state));
}

tl_status tl_analysis_read_at(tl_analysis *analysis, tl_op op, bool after, void *out_state) {
  TL_ENTER(context_of(analysis));
  return TL_LEAVE(context_of(analysis), read_at(analysis, op, after, out_state));
}
