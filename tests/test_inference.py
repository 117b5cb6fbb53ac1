"""Type inference: what it finds, what it refuses, and that its result prints and parses back."""

import pytest

TYPES = {
    "closure on tensors": ("let f = fn(x) { Relu(x) * x }; f([1.0, -2.0])", "f32[2]"),
    "closure through a closure": (
        "let twice = fn(g, v) { g(g(v)) }; twice(fn(k) { Exp(k) }, [1.0])",
        "f32[1]",
    ),
    "local recursion": ("let f = fn(n) { if n == 0 { 0 } else { n + f(n - 1) } }; f(10)", "int"),
    "undetermined parameter": ("fn(x) { x }", "fn(?) -> ?"),
    "pattern on a parameter": (
        "let swap = fn(p) { let (a, b) = p; (b, a) }; swap((1, true))",
        "(bool, int)",
    ),
    "reference to a closure": (
        "let r = ref(fn(v) { v }); store(r, fn(w) { w + 1 }); load(r)",
        "fn(int) -> int",
    ),
    "one-field tuple": ("((1,), ()).0", "(int,)"),
    "bools compare": ("fn(a: bool, b) { a == b or 0 <= 1 < 2 }", "fn(bool, bool) -> bool"),
    "tensor signs": (
        "let x = [1.0, 2.0]; (x != x, x // x, -x % x, min(x, 1.0, x))",
        "(bool[2], f32[2], f32[2], f32[2])",
    ),
    "literals": (
        "(i32([1, 2]), [[1], [2]], [true], f16(nan), -inf, f32[0, 3](), [])",
        "(i32[2], i64[2, 1], bool[1], f16[], f32[], f32[0, 3], i64[0])",
    ),
    "several results": (
        "let (a, b) = Split([1.0, 2.0, 3.0], [1, 2]); (b, Split(a, num_outputs=1))",
        "(f32[2], f32[1])",
    ),
    "branches keep what they share": (
        "def main(c: bool, a: f32[3, 8], b: f32[4, 8]) { if c { a } else { b } }",
        "fn(bool, f32[3, 8], f32[4, 8]) -> f32[?, 8]",
    ),
    "branches agree by their condition": (
        "def main(x: f32[n]) { if n == 2 { [1.0, 2.0] } else { x } }",
        "forall<n: dim> fn(f32[n]) -> f32[n]",
    ),
    "steady state": (
        "def main(x: f32[2, 8]) { for i in 0..3 with (s = x) { Relu(s) } }",
        "fn(f32[2, 8]) -> f32[2, 8]",
    ),
    "growing state": (
        "def main(x: f32[2, 8]) { for i in 0..3 with (s = x) { Concat(s, x, axis=0) } }",
        "fn(f32[2, 8]) -> f32[?, 8]",
    ),
    "state that grows through another": (
        "def main(x: f32[2]) { while i < 3 with (i = 0, a = x, b = x) "
        "{ (i + 1, b, Concat(b, x, axis=0)) } }",
        "fn(f32[2]) -> (int, f32[?], f32[?])",
    ),
    "recursion that keeps its shape": (
        "def rep(x: f32[n], k: int) { if k == 0 { x } else { Neg(rep(x, k - 1)) } }\n"
        "def main(x: f32[5]) { rep(x, 3) }",
        "fn(f32[5]) -> f32[5]",
    ),
    "recursion that grows": (
        "def rep(x: f32[n, 4], k: int) "
        "{ if k == 0 { x } else { Concat(x, rep(x, k - 1), axis=0) } }\n"
        "def main(x: f32[5, 4]) { rep(x, 3) }",
        "fn(f32[5, 4]) -> f32[?, 4]",
    ),
    "recursion that never returns": (
        "def spin(x: int) { spin(x) }\ndef main() { if false { spin(1) } else { 2 } }",
        "fn() -> int",
    ),
    "callers decide a parameter": (
        "def f(x) { Exp(x) }\ndef main() { f([1.0]) }",
        "fn() -> f32[1]",
    ),
    "generic type": (
        "def pair<A: type, B: type>(a: A, b: B) { (b, a) }\n"
        "def main() { pair(1, pair(true, 1.0)) }",
        "fn() -> ((f32[], bool), int)",
    ),
    "generic shape": (
        "def f<T: dtype, s: shape>(x: Tensor[T, s]) { (Softmax(x + x), x < x) }\n"
        "def main(x: f64[2, 3]) { f(x) }",
        "fn(f64[2, 3]) -> (f64[2, 3], bool[2, 3])",
    ),
    "closure decides a generic": (
        "def map<A: type, B: type>(f: fn(A) -> B, x: A) { f(x) }\n"
        "def main(x: f32[2, 3]) { map(fn(v) { Transpose(v) }, x) }",
        "fn(f32[2, 3]) -> f32[3, 2]",
    ),
    "generic as a value": (
        "def flip(x: f32[a, b]) { Transpose(x) }\n"
        "def map<A: type, B: type>(f: fn(A) -> B, x: A) { f(x) }\n"
        "def main(x: f32[2, 3]) { let g = flip; (map(flip, x), g(x), g(g(x))) }",
        "fn(f32[2, 3]) -> (f32[3, 2], f32[3, 2], f32[2, 3])",
    ),
    "generic in a reference": (
        "def neg(x: f32[n]) { Neg(x) }\ndef main(x: f32[2]) { let r = ref(neg); load(r)(x) }",
        "fn(f32[2]) -> f32[2]",
    ),
    "generic parameter": (
        "def id<T: type>(x: T) { x }\n"
        "def both(f: forall<U: type> fn(U) -> U) { (f(1), f(true)) }\ndef main() { both(id) }",
        "fn() -> (int, bool)",
    ),
    "dimension by an equation": (
        "def half(x: f32[2*n + 1]) { ConstantOfShape(shape(n)) }\ndef main(x: f32[7]) { half(x) }",
        "fn(f32[7]) -> f32[3]",
    ),
    "written instantiation": (
        "def zeros<n: dim>() { ConstantOfShape(shape(n, 2)) }\ndef main() { zeros<2 + 1>() }",
        "fn() -> f32[3, 2]",
    ),
    "result names an int": (
        "def zeros(n: int) -> f32[n] { ConstantOfShape(shape(n)) }\n"
        "def main() { let k = 2 * 3; zeros(k) }",
        "fn() -> f32[6]",
    ),
    "annotation casts": (
        "def main(x: f32[5]) { let at: i64[1, 2] = NonZero(x); at }",
        "fn(f32[5]) -> i64[1, 2]",
    ),
    "unknown passes to a generic": (
        "def rows(x: i64[a, b]) { ReduceSum(x, [1], keepdims=0) }\n"
        "def main(x: f32[5, 2]) { rows(NonZero(x)) }",
        "fn(f32[5, 2]) -> i64[2]",
    ),
    "reference to any size": (
        "def main() { let r: ref[f32[?]] = ref([1.0]); store(r, [1.0, 2.0]); Neg(load(r)) }",
        "fn() -> f32[?]",
    ),
    "shape leaves a block": (
        "def main(x: f32[6]) { dataflow { let k = 2; let s = shape(k, 3); output s; } "
        "let y: Tensor[f32, s] = Reshape(x, s); (s, y) }",
        "fn(f32[6]) -> (shape[2, 3], f32[2, 3])",
    ),
    "int leaves a block": (
        "def main(x: f32[n]) { dataflow { let k = n + 1; output k; } ConstantOfShape(shape(k)) }",
        "forall<n: dim> fn(f32[n]) -> f32[n + 1]",
    ),
    "size that an operator reads stays inside": (
        "def main(x: f32[n], start: i64[1]) { Slice(x, start, [3]) }",
        "forall<n: dim> fn(f32[n], i64[1]) -> f32[?]",
    ),
    "generic with the name of a type": (
        "def f<sequence: dtype>(x: sequence[min(3, 2, 1)]) { x }\ndef main() { f([1]) }",
        "fn() -> i64[1]",
    ),
    "element type that an attribute names": (
        "def f<T: dtype>(x: T[1, 1]) { EyeLike(x, dtype=f64) }\ndef main() { f([[1.0]]) }",
        "fn() -> f64[1, 1]",
    ),
    "line after a block": (
        "for i in 0..2 { print(i) }\n(1, if true { 2 } else { 3 }\n- 1)",
        "(int, int)",
    ),
    "lazy in a closure": ("let f = fn(c, k) { lazy(c and 6 // k > 1) }; f(false, 0)", "bool"),
    "open term": ("let y = Relu(x); (y, a + 1)", "(?, int)"),
}

ERRORS = {
    "int and tensor": ("[1.0] + 1", ["'+'", "f32[1]", "int"]),
    "int as a condition": ("def main(n: int) { if n { 1 } else { 2 } }", ["condition", "bool"]),
    "branches differ": ("if true { 1 } else { 1.0 }", ["branches", "int", "f32[]"]),
    "state changes type": ("for i in 0..3 with (s = 0) { true }", ["state", "int", "bool"]),
    "state has too few fields": ("for i in 0..3 with (a = 0, b = 1) { a }", ["tuple of 2"]),
    "self-application": ("fn(x) { x(x) }", ["contain itself"]),
    "closure has one type": ("let f = fn(x) { x }; (f(1), f(true))", ["argument 1", "bool"]),
    "too many arguments": ("def f(a: int) { a }\ndef main() { f(1, 2) }", ["1 argument", "2"]),
    "no function": ("let x = 1; x(2)", ["function", "int"]),
    "no such field": ("(1, 2).2", ["no field 2"]),
    "store of another type": ("let r = ref(1); store(r, true)", ["stored", "bool"]),
    "reference is invariant": (
        "def f(r: ref[f32[?]]) { store(r, [1.0, 2.0]) }\ndef main() { f(ref([1.0])) }",
        ["ref[f32[?]]", "ref[f32[1]]"],
    ),
    "one dimension, two sizes": (
        "def f(a: f32[n], b: f32[n]) { a }\ndef main() { f([1.0], [1.0, 2.0]) }",
        ["argument 2", "2 is never 1"],
    ),
    "contract is broken": (
        "def f(x: f32[n]) where n >= 2 { x }\ndef main() { f([1.0]) }",
        ["'f' needs n >= 2"],
    ),
    "inferred contract is broken": (
        "def f(a: f32[1, n], b: f32[m, 1]) { MatMul(a, b) }\n"
        "def main() { f([[1.0, 2.0]], [[1.0]]) }",
        ["'f' needs", "inner dimensions"],
    ),
    "generic is opaque": ("def f<T: type>(x: T) -> int { x }", ["must be int", "is T"]),
    "generic dtypes differ": (
        "def f<T: dtype>(x: T[2]) { x + [1.0, 2.0] }",
        ["same element type"],
    ),
    "generic rank": ("def f<s: shape>(x: Tensor[f32, s]) { Transpose(x) }", ["rank"]),
    "generic is undetermined": (
        "def f<n: dim>() { shape(n) }\ndef main() { f() }",
        ["do not determine 'n'"],
    ),
    "negative dimension": ("def f<n: dim>() { n }\ndef main() { f<-1>() }", ["at least 0"]),
    "parameter is undetermined": ("def main(x) { Relu(x) }", ["cannot be inferred"]),
    "cast cannot succeed": ("match_cast([1.0], f32[2])", ["never", "f32[1]", "f32[2]"]),
    "cast cannot solve": ("match_cast([1.0, 2.0], f32[2*k])", ["cannot define 'k'"]),
    "tensor as a dimension": ("let t = 1.0; let x: f32[t] = [1.0]; x", ["expected int", "'t'"]),
    "dtype as a type": ("def f(x: f32) { x }", ["kind dtype", "kind type"]),
    "type as a dimension": ("def f<T: type>(x: f32[T]) { x }", ["kind type", "kind dim"]),
    "dimension as a dtype": ("def f<n: dim>(x: n[2]) { x }", ["kind dim", "kind dtype"]),
    "generic as a value": ("def f<T: type>(x: T) { T }", ["'T'", "no value"]),
    "local escapes in a reference": (
        "def main(x: f32[4]) { "
        "if true { ref(match_cast(NonZero(x), i64[1, k])) } else { ref([[1]]) } }",
        ["cannot leave its scope"],
    ),
    "effect behind a call in a block": (
        "def loud(n: int) { print(n); n }\n"
        "def main() { dataflow { let y = loud(1); output y; } y }",
        ["'loud' has an effect", "dataflow"],
    ),
    "branch in a block": (
        "dataflow { let y = if true { 1 } else { 2 }; output y; } y",
        ["control flow", "dataflow"],
    ),
    "closure that names a parameter": (
        "def make(n: int) { fn(x: f32[n]) { Neg(x) } }\ndef main() { let g = make; g(9)([1.0]) }",
        ["must be f32[9]", "is f32[1]"],
    ),
    "closure that names a parameter, of a function value": (
        "def make(n: int) { fn(x: f32[n]) { Neg(x) } }\ndef main() { ref(make) }",
        ["fn(f32[?])"],
    ),
    "floor division of a generic": ("def f<T: dtype>(x: T[2]) { x // x }", ["'//'", "T[2]"]),
    "tensor as a condition": ("if [true] { 1 } else { 2 }", ["bool[1]", "element("]),
    "random draw in a block": (
        "dataflow { let y = RandomUniformLike([1.0]); output y; } y",
        ["'RandomUniformLike' has an effect"],
    ),
    "lazy tensor": ("let t = [1]; lazy(t + 1)", ["expected int", "'t'"]),
    "doubling size": (
        "def f(x: f32[n]) { ConstantOfShape(shape(n * n % 7 + n // 3)) }\n"
        "def main(x: f32[n]) { " + "f(" * 60 + "x" + ")" * 60 + " }",
        ["over 2000 operators"],
    ),
    "doubling type": (
        "let t0 = 1;" + "".join(f"let t{i + 1} = (t{i}, t{i});" for i in range(99)) + "t99",
        ["too large"],
    ),
}


def write(tenlo, text, name="program.tl"):
    path = tenlo.folder / name
    path.write_text(text + "\n")
    return path


@pytest.mark.parametrize("name", TYPES)
def test_the_type_is_found_and_survives_printing(tenlo, name):
    text, expected = TYPES[name]
    source = write(tenlo, text)
    assert tenlo("check", source).stdout.strip() == expected
    tenlo("opt", source, "--passes", "infer-type", "--verify-each", "-o", "saved.tl")
    shown = write(tenlo, tenlo("check", source, "--ir").stdout, "shown.tl")
    for printed in ("saved.tl", shown):
        assert tenlo("check", printed, "--as-written").stdout.strip() == expected
        tenlo("diff", source, printed)


@pytest.mark.parametrize("name", ERRORS)
def test_an_ill_typed_program_is_refused_with_its_cause(tenlo, name):
    text, words = ERRORS[name]
    message = tenlo.refusal("check", write(tenlo, text))
    said = "\n".join(line for line in message.splitlines() if "program.tl:" in line)
    assert all(word in said for word in words), message
    assert "^" in message


def test_a_copy_of_a_function_keeps_its_contract(tenlo):
    text = "def f(n: int) where n > 5 { n }\ndef main(k: int) { let g = f; let h = g; h(k) }"
    run = ["run", write(tenlo, text), "--interpret", "--input"]
    assert tenlo(*run, "k=6").stdout.strip() == "6"
    assert "'f' needs n > 5" in tenlo.refusal(*run, "k=5")
