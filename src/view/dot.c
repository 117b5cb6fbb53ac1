/* A picture in Graphviz's language. The ids of its nodes, edges and kernels are how the page finds
 * them again in the drawing. */
#include "view/picture.h"

#include <string.h>

enum {
  LONGEST_LINE = 44,
  LONGEST_TYPE = 64,
  MOST_CONSTANTS = 4,
  LONGEST_EDGE = 24,
  MANY_NODES = 500,
  PLACING_ROUNDS = 1200
};

typedef struct {
  tl_text *out;
  const tl_picture *picture;
  uint32_t *next_member; /* by node: the next of its kernel in its box, or 0 */
  bool *is_written;
  bool *is_cut; /* by edge */
  size_t next_box, next_edge;
} writer;

/* Within quotes. Graphviz also reads HTML's entities there. */
static void add_escaped(tl_text *out, const char *text, size_t size) {
  for (const char *at = text; at < text + size; at++) {
    if (*at == '"' || *at == '\\') tl_text_add(out, "\\");
    if (*at == '&') {
      tl_text_add(out, "&amp;");
    } else {
      tl_text_bytes(out, (unsigned char)*at < ' ' ? " " : at, 1);
    }
  }
}

static bool continues_character(char byte) { return ((unsigned char)byte & 0xc0) == 0x80; }

/* Long names share their beginnings, so it is the middle that goes. */
static void add_line(tl_text *out, const char *line, size_t longest) {
  tl_text valid = {.context = out->context};
  tl_text_utf8(&valid, line);
  const char *text = tl_text_string(&valid);
  size_t size = valid.count, head = size > longest ? longest / 3 : size;
  size_t tail = size > longest ? size - (longest - head) : size;
  while (head < size && continues_character(text[head])) head--;
  while (tail < size && continues_character(text[tail])) tail++;
  add_escaped(out, text, head);
  if (head < size) tl_text_add(out, "...");
  add_escaped(out, text + tail, size - tail);
  tl_text_free(&valid);
}

static void write_node(writer *self, uint32_t number) {
  const tl_picture_node *node = &self->picture->nodes.items[number];
  tl_text *out = self->out;
  self->is_written[number] = true;
  tl_text_format(out, "n%u [id=n%u fillcolor=\"%s\" label=\"", number, number,
                 tl_looks[node->look].colour);
  add_line(out, node->title, LONGEST_LINE);
  if (*node->name) tl_text_add(out, "\\n");
  add_line(out, node->name, LONGEST_LINE);
  for (size_t i = 0; i < node->constants.count && i < MOST_CONSTANTS; i++) {
    tl_text_add(out, "\\nwith ");
    add_line(out, node->constants.items[i].type, LONGEST_LINE);
  }
  bool is_gone = self->picture->knows_kernels && !node->kernel && tl_shows_operator(node);
  tl_text_add(out, is_gone ? "\" style=\"rounded,dashed\" fontcolor=\"#6b7280\"]\n" : "\"]\n");
}

static void write_kernel(writer *self, uint32_t first) {
  bool is_fused = self->next_member[first];
  if (is_fused) {
    tl_text_format(self->out,
                   "subgraph cluster_k%u {\nid=k%u label=\"\" style=\"rounded,filled\" "
                   "fillcolor=\"#f3f7fc\" color=\"#8fb2dc\"\n",
                   first, first);
  }
  write_node(self, first);
  for (uint32_t next = first; (next = self->next_member[next]);) write_node(self, next);
  if (is_fused) tl_text_add(self->out, "}\n");
}

/* Where an edge is cut, the name of its value stands beside the user. */
static void write_stubs(writer *self, uint32_t user) {
  const tl_picture *picture = self->picture;
  for (size_t i; (i = self->next_edge) < picture->edges.count && picture->edges.items[i].to <= user;
       self->next_edge++) {
    if (!self->is_cut[i]) continue;
    const tl_picture_edge *edge = &picture->edges.items[i];
    tl_text_format(self->out,
                   "s%zu [id=s%zu shape=plaintext style=\"\" fontcolor=\"#1d5fae\" label=\"", i, i);
    add_line(self->out,
             *edge->value.name ? edge->value.name : picture->nodes.items[edge->from].title,
             LONGEST_LINE);
    tl_text_add(self->out, "\"]\n");
  }
}

static void write_box(writer *self, bool has_frame) {
  const tl_picture *picture = self->picture;
  const tl_picture_box *boxes = picture->boxes.items, box = boxes[self->next_box++];
  size_t number = self->next_box;
  if (has_frame) {
    tl_text_format(self->out, "subgraph cluster_b%zu {\nstyle=rounded color=\"#9a86b3\" label=\"",
                   number);
    add_line(self->out, box.label, LONGEST_LINE);
    tl_text_add(self->out, "\"\n");
  }
  for (uint32_t node = box.first; node < box.end;) {
    if (self->next_box < picture->boxes.count && boxes[self->next_box].first == node) {
      node = boxes[self->next_box].end;
      write_box(self, true);
      continue;
    }
    if (!self->is_written[node]) write_kernel(self, node);
    write_stubs(self, node++);
  }
  if (has_frame) tl_text_add(self->out, "}\n");
}

static void link_members(writer *self) {
  const tl_picture *picture = self->picture;
  tl_map later = {0};
  for (size_t i = picture->nodes.count; i--;) {
    const tl_picture_node *node = &picture->nodes.items[i];
    if (!node->kernel) continue;
    uint64_t key = tl_pair_key(node->box, node->kernel);
    self->next_member[i] = tl_map_get(&later, key);
    tl_map_put(self->out->context, &later, key, (uint32_t)i);
  }
  tl_map_free(self->out->context, &later);
}

/* An edge from a mask to every layer would run down the whole picture, and each rank that it
 * crosses costs Graphviz a node. So long edges are cut. */
static void cut_long_edges(writer *self, tl_arena *arena) {
  const tl_picture *picture = self->picture;
  const tl_picture_edge *edges = picture->edges.items;
  uint32_t *depth = TL_NEW(arena, uint32_t, picture->nodes.count);
  bool *is_used = TL_NEW(arena, bool, picture->nodes.count);
  for (size_t i = 0; i < picture->edges.count; i++) {
    if (depth[edges[i].to] <= depth[edges[i].from]) depth[edges[i].to] = depth[edges[i].from] + 1;
  }
  /* Each node then sinks to just above its highest user. */
  for (size_t i = picture->edges.count; i--;) {
    uint32_t from = edges[i].from, lowest = depth[edges[i].to] - 1;
    if (!is_used[from] || lowest < depth[from]) depth[from] = lowest;
    is_used[from] = true;
  }
  uint32_t longest = picture->nodes.count > MANY_NODES ? LONGEST_EDGE / 2 : LONGEST_EDGE;
  for (size_t i = 0; i < picture->edges.count; i++) {
    self->is_cut[i] = depth[edges[i].to] > depth[edges[i].from] + longest;
  }
}

static void write_edges(const writer *self) {
  for (size_t i = 0; i < self->picture->edges.count; i++) {
    const tl_picture_edge *edge = &self->picture->edges.items[i];
    tl_text_format(self->out, "%c%zu -> n%u [id=e%zu label=\" ", self->is_cut[i] ? 's' : 'n',
                   self->is_cut[i] ? i : edge->from, edge->to, i);
    add_line(self->out, edge->value.type, LONGEST_TYPE);
    tl_text_add(self->out, "\"]\n");
  }
}

/* A parameter with no edge, such as a counter that is not used, would rise to the top of the
 * picture and stretch its frame. */
static void tie_loose_ports(const writer *self, tl_arena *arena) {
  const tl_picture *picture = self->picture;
  const tl_picture_node *nodes = picture->nodes.items;
  bool *has_edge = TL_NEW(arena, bool, picture->nodes.count);
  for (size_t i = 0; i < picture->edges.count; i++) {
    has_edge[picture->edges.items[i].from] = has_edge[picture->edges.items[i].to] = true;
  }
  for (size_t i = 0; i + 1 < picture->nodes.count; i++) {
    if (has_edge[i] || nodes[i].look != TL_PORT || nodes[i].box != nodes[i + 1].box) continue;
    tl_text_format(self->out, "n%zu -> n%zu [style=invis]\n", i, i + 1);
  }
}

void tl_write_dot(tl_text *out, const tl_picture *picture) {
  tl_arena arena = {.context = out->context};
  writer self = {out, picture, TL_NEW(&arena, uint32_t, picture->nodes.count),
                 TL_NEW(&arena, bool, picture->nodes.count),
                 .is_cut = TL_NEW(&arena, bool, picture->edges.count)};
  link_members(&self);
  cut_long_edges(&self, &arena);
  tl_text_add(
      out,
      "digraph program {\n"
      "graph [fontname=Helvetica fontsize=11 labeljust=l ranksep=0.12 nodesep=0.2 newrank=true]\n"
      "node [shape=box style=\"rounded,filled\" color=\"#6b7280\" fontname=Helvetica "
      "fontsize=11 height=0.3 margin=\"0.16,0.04\"]\n"
      "edge [color=\"#8b93a1\" fontcolor=\"#374151\" fontname=Helvetica fontsize=9 "
      "arrowsize=0.6]\n");
  if (picture->nodes.count > MANY_NODES) {
    /* Each round of placing takes time in proportion to the nodes, so their number is limited. */
    size_t hundredths = (size_t)100 * PLACING_ROUNDS / picture->nodes.count + 1;
    tl_text_format(out, "graph [mclimit=0.2 remincross=false nslimit=%zu.%02zu]\n",
                   hundredths / 100, hundredths % 100);
  }
  bool has_frames = picture->boxes.count && picture->boxes.items[0].end < picture->nodes.count;
  while (self.next_box < picture->boxes.count) write_box(&self, has_frames);
  write_edges(&self);
  tie_loose_ports(&self, &arena);
  tl_text_add(out, "}\n");
  tl_arena_free(&arena);
}
