// Runs the steps that runs/tracing.py recorded. A view is [buffer, offset, shape, strides].
const FORMULAS = {
  copy: (a) => a,
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  addcmul: (a, b, c) => a + b * c,
  lerp: (a, b, c) => a + (b - a) * c,
  relu: (a) => Math.max(a, 0),
  leaky_relu: (a, slope) => (a > 0 ? a : a * slope),
  silu: (a) => a / (1 + Math.exp(-a)),
  sigmoid: (a) => 1 / (1 + Math.exp(-a)),
  tanh: Math.tanh,
  cos: Math.cos,
  sin: Math.sin,
  exp: Math.exp,
  log: Math.log,
  round: Math.round,
  neg: (a) => -a,
  clamp_min: (a, least) => Math.max(a, least),
  clamp: (a, least, most) => Math.min(Math.max(a, least), most),
};

function loadGraph({ buffers, steps, code, result }) {
  const floats = (text) => new Float32Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
  const memory = buffers.map((one) => (typeof one === "string" ? floats(one) : new Float32Array(one)));

  const placesOf = ([, offset, shape, strides]) => {
    let places = Int32Array.of(offset);
    shape.forEach((size, axis) => {
      const outer = places;
      places = new Int32Array(outer.length * size).map((_, at) => outer[(at / size) | 0] + (at % size) * strides[axis]);
    });
    return places;
  };

  const elementwise = (formula, views) => {
    const padded = [0, 1, 2, 3].map((at) => views[Math.min(at, views.length - 1)]);
    const [out, a, b, c] = padded.map(([buffer]) => memory[buffer]);
    const [o, i, j, k] = padded.map(placesOf);
    return () => {
      for (let at = 0; at < o.length; at++) out[o[at]] = formula(a[i[at]], b[j[at]], c[k[at]]);
    };
  };

  // out += left @ right, for each of the first axis.
  const product = ([outView, leftView, rightView]) => {
    const [out, left, right] = [outView, leftView, rightView].map(([buffer]) => memory[buffer]);
    const [, o, [count, rows, columns], os] = outView;
    const [, l, [, , depth], [lb, lr, ld]] = leftView;
    const [, r, , [rb, rd, rc]] = rightView;
    return () => {
      for (let b = 0; b < count; b++) {
        for (let row = 0; row < rows; row++) {
          const at = o + b * os[0] + row * os[1];
          for (let column = 0; column < columns; column += 4) {
            // Four sums at once, for speed. Past the last column they repeat it, and are not stored.
            const last = columns - 1 - column;
            const [c1, c2, c3] = [rc * Math.min(1, last), rc * Math.min(2, last), rc * Math.min(3, last)];
            let s0 = 0, s1 = 0, s2 = 0, s3 = 0;
            for (let k = 0, i = l + b * lb + row * lr, j = r + b * rb + column * rc; k < depth; k++, i += ld, j += rd) {
              const value = left[i];
              s0 += value * right[j];
              s1 += value * right[j + c1];
              s2 += value * right[j + c2];
              s3 += value * right[j + c3];
            }
            out[at + column * os[2]] += s0;
            if (last > 0) out[at + (column + 1) * os[2]] += s1;
            if (last > 1) out[at + (column + 2) * os[2]] += s2;
            if (last > 2) out[at + (column + 3) * os[2]] += s3;
          }
        }
      }
    };
  };

  const program = steps.map(([name, ...views]) => (name === "product" ? product(views) : elementwise(FORMULAS[name], views)));
  const places = placesOf(result);
  return (z) => {
    memory[code].set(z);
    program.forEach((step) => step());
    return Float32Array.from(places, (place) => memory[result[0]][place]);
  };
}
