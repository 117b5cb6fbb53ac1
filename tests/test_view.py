"""`tenlo view`: what Graphviz makes of the `.dot`, and what the page does in headless Chromium."""

import html
import itertools
import json
import re
import subprocess

import numpy as np
import onnx
import pytest
from harness import EXAMPLE, ROOT, build, parse
from test_random_programs import write

node = onnx.helper.make_node

# A user's moves. `click` goes to whatever the browser finds at the middle of an element.
TOOLS = """
const $ = selector => document.querySelector(selector);
const all = selector => [...document.querySelectorAll(selector)];
const lines = element => [...element.querySelectorAll("text")].map(text => text.textContent);
const named = name => all(".node").find(node => lines(node)[1] === name);
function topmostAt(element) {
  const box = element.getBoundingClientRect();
  return document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2);
}
function click(element) {
  element.scrollIntoView({block: "center", inline: "center"});
  topmostAt(element).dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true}));
  return $("#details").innerText;
}
function find(text) {
  $("#search").value = text;
  $("#search").dispatchEvent(new Event("input"));
  $("#search").dispatchEvent(new KeyboardEvent("keydown", {key: "Enter"}));
  const chosen = $(".node.chosen");
  return {count: all(".node.found").length, lines: lines(chosen),
          visible: chosen.contains(topmostAt(chosen)),
          height: chosen.getBoundingClientRect().height};
}
"""
BROWSER = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--window-size=1200,800"]
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]


def in_browser(tenlo, model, expression, address=""):
    """The value of a JavaScript expression on the model's page."""
    tenlo("view", model, "-o", page := tenlo.folder / "page.html")
    report = f"document.documentElement.textContent = JSON.stringify({expression})"
    with page.open("a") as file:
        file.write(f"<script>{{ {TOOLS} {report} }}</script>")
    flags = [*OFFLINE, f"--user-data-dir={tenlo.folder / 'profile'}", "--enable-logging=stderr"]
    command = [*BROWSER, *flags, "--dump-dom", page.as_uri() + address]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
    assert "CONSOLE" not in done.stderr, done.stderr
    return json.loads(html.unescape(re.search("<html[^>]*>(.*)</html>", done.stdout, re.S)[1]))


def data_of(page):
    return json.loads(re.search('application/json">(.*?)</script>', page.read_text(), re.S)[1])


def as_graphviz_reads(tenlo, model, *flags):
    """The frames, as their labels and the names in them, and the edges by their ends."""
    tenlo("view", model, "-o", path := tenlo.folder / "graph.dot", *flags)
    done = subprocess.run(["dot", "-Tdot_json", path], capture_output=True, text=True, check=True)
    assert not done.stderr
    graph = json.loads(done.stdout)
    names = [(each["label"].split("\\n") * 2)[1] for each in graph["objects"]]
    frames = [
        (each["label"], {names[i] for i in each.get("nodes", [])})
        for each in graph["objects"][: graph["_subgraph_cnt"]]
    ]
    return frames, {
        (names[e["tail"]], names[e["head"]]): e.get("label", "").strip() for e in graph["edges"]
    }


def test_the_graph_has_the_models_edges_with_shapes_and_the_compilers_groups(tenlo):
    frames, edges = as_graphviz_reads(tenlo, EXAMPLE)
    graph = onnx.load(EXAMPLE).graph
    weights = {each.name for each in graph.initializer}
    want = {(x, each.output[0]) for each in graph.node for x in each.input if x not in weights}
    assert want <= set(edges)
    assert edges["scores", "scaled"] == "f32[batch, sequence, sequence]"
    assert ("", {"scores", "scaled", "attention", "mixed", "active"}) in frames
    fixed = as_graphviz_reads(tenlo, EXAMPLE, "--dim", "batch=2", "--outputs", "q")[1]
    assert fixed["x", "q"] == "f32[2, sequence, 16]"
    assert ("x", "k") not in fixed


def test_regions_are_frames_and_passes_change_the_picture(tenlo):
    source = write(
        tenlo,
        """def twice(t: f32[a]) { let sum = t + t; sum }
           def main(x: f32[n], c: bool) {
             let y = if c { let e = Exp(x); e } else { x };
             let z = for i in 0..n with (s = y) { let d = twice(s); d }; z }""",
    )
    frames, edges = as_graphviz_reads(tenlo, source)
    for frame in [("twice", {"t", "sum", "output"}), ("then", {"e"}), ("body", {"i", "s", "d"})]:
        assert frame in frames
    assert {("c", "y"), ("e", "y"), ("x", "y"), ("y", "s"), ("d", "z")} <= set(edges)
    assert (edges["e", "y"], edges["x", "y"]) == ("then: f32[n]", "else: f32[n]")
    assert edges["i", "s"] == ""  # it keeps the unused counter near the state
    frames, _ = as_graphviz_reads(tenlo, source, "--passes", "inline,dce")
    assert "twice" not in dict(frames)


def test_a_formula_shows_its_unnamed_parts(tenlo):
    source = write(tenlo, "def main(n: int, c: bool) { c and n % 2 == 0 }")
    assert ("c", "c and n % 2 == 0") in as_graphviz_reads(tenlo, source)[1]


def test_tensors_that_are_live_together_do_not_overlap_in_the_chart(tenlo):
    tenlo("view", EXAMPLE, "-o", page := tenlo.folder / "page.html", "--dim", "sequence=50")
    plan = data_of(page)["memory"]
    assert 50 * 16 * 4 in {tensor["size"] for tensor in plan["tensors"]}
    for a, b in itertools.permutations(plan["tensors"], 2):
        assert a["first"] <= a["last"] <= plan["steps"] and a["offset"] + a["size"] <= plan["size"]
        if a["first"] <= b["first"] <= a["last"] and a["offset"] <= b["offset"]:
            assert a["offset"] + a["size"] <= b["offset"]


def test_clicks_show_facts_and_searches_lead_to_nodes(tenlo):
    start, clicked, weight, bar, widths, requests, overview, output = in_browser(
        tenlo,
        EXAMPLE,
        """[lines($(".node.chosen")), click(named("active")), find("VOCAB"),
            click($("#chart rect")),
            [0, 1].map(() => ($("#larger").click(), $("#graph > svg").clientWidth)),
            performance.getEntriesByType("resource").length,
            (document.dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"})),
             $("#details").innerText),
            click(all("#details a").at(-1))]""",
        "#scores",
    )
    assert start == ["MatMul", "scores"]
    assert re.search(
        r"f32\[batch, sequence, 16\].*range\s+\[-1.0.*Softmax attention", clicked, re.S
    )
    assert (weight["count"], weight["lines"][:2], weight["visible"]) == (
        1,
        ["Gather", "words"],
        True,
    )
    assert re.search(r"^Add.*Memory\s+2 KiB at byte", bar, re.S)
    assert widths[1] > 1.3 * widths[0]
    assert not requests
    assert re.search(r"elementwise.*Inputs\s+tokens i64\[batch, sequence\]", overview, re.S)
    assert re.search(r"^output.*classes", output, re.S)


def test_names_stay_text(tenlo):
    names = ["</script><b id=made>", 'a" ]; x -> y [\\', "&lt;\\N@data@", "é\n中" + "文" * 40]
    nodes = [node("Tanh", [a], [b], name=b) for a, b in itertools.pairwise(names)]
    model = build(nodes, {names[0]: ("f4", ["<i>"])}, names[-1:])
    shown, made = in_browser(
        tenlo, model, """[all(".node").map(n => [lines(n)[1], click(n)]), all("#made, i").length]"""
    )
    assert [label for label, _ in shown[:3]] == names[:3]
    assert re.fullmatch(r"é 中文+\.\.\.文+", shown[3][0])
    assert all(
        name.replace("\n", " ") in text for name, (_, text) in zip(names, shown, strict=False)
    )
    assert not made


def test_a_model_of_2000_nodes_stays_legible(tenlo):
    nodes, last = [], "x"
    for layer in range(400):
        m, a, r, s, out = (f"layer{layer}/{part}" for part in ["m", "a", "r", "s", "out"])
        nodes += [node("MatMul", [last, "w"], [m]), node("Add", [m, "mask"], [a])]
        nodes += [node("Relu", [a], [r]), node("Tanh", [r], [s]), node("Add", [s, last], [out])]
        last = out
    inputs = {"x": ("f4", ["N", 4]), "mask": ("f4", ["N", 4])}
    model = build(nodes, inputs, [last], {"w": np.eye(4, dtype="f")})
    found, clicked, width, bars = in_browser(
        tenlo,
        model,
        """[find("layer377/"), click(named("layer250/a")), $("#graph > svg").viewBox.baseVal.width,
            all("#chart rect").length]""",
    )
    assert (found["count"], found["lines"][1], found["visible"]) == (5, "layer377/m", True)
    assert found["height"] > 30
    assert "mask f32[N, 4]" in clicked
    assert width < 2000
    assert bars == 399


@pytest.mark.parametrize(
    ("text", "words"),
    [("def f(a: f32[n]) { Exp(a) + a }", "no 'main'"), ("let a: int = b; a + 1", "free variables")],
)
def test_what_cannot_be_compiled_is_drawn_without_a_chart(tenlo, text, words):
    tenlo("view", write(tenlo, text), "-o", page := tenlo.folder / "page.html")
    assert words in data_of(page)["memory"]
    assert data_of(page)["nodes"]


def test_a_node_that_tenlo_does_not_know_is_drawn_under_its_own_name(tenlo):
    model = parse("g (float[2] x) => (float[2] y) { t = Relu(x)  y = our.Mystery(t) }")
    model.opset_import.add(domain="our", version=1)
    tenlo("view", model, "-o", page := tenlo.folder / "page.html")
    assert ["Mystery", "y"] in [each["label"] for each in data_of(page)["nodes"]]
    assert "Mystery" in data_of(page)["memory"]


def test_every_form_of_the_language_can_be_drawn(tenlo):
    frames, edges = as_graphviz_reads(tenlo, ROOT / "tests/programs/everything.tl")
    assert {"main", "then", "else", "test", "body"} <= dict(frames).keys()
    assert edges


def test_a_failure_says_why_and_leaves_the_old_page(tenlo):
    model = tenlo.save(parse("g (float[2] x) => (float[2] y) { y = Relu(x) }"))
    chain = write(tenlo, "def main(v: f32[2]) {" + "let v = Exp(v);" * 10_000 + "v }")
    (page := tenlo.folder / "page.html").write_text("old")
    before = set(tenlo.folder.iterdir())
    assert ".html or .dot" in tenlo.refusal("view", model, "-o", "page.png")
    assert "the limit is 10000" in tenlo.refusal("view", chain, "-o", page)
    tenlo.env["PATH"] = str(tenlo.folder)
    assert "install Graphviz" in tenlo.refusal("view", model, "-o", page)
    assert (page.read_text(), set(tenlo.folder.iterdir())) == ("old", before)
    tenlo("view", model, "-o", "graph.dot")
