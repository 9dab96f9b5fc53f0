// The colour maths of a transform, for the CPU and the GPU alike. It has no include guard, because
// each set of the CPU's instructions needs its own copy. After a change, run ./run kernels.
//
// A Value is a float or a vector of them. Lanes has `all`, which makes one from a float, and
// `saturate`, which clips one to the range from 0 to 1.

template <typename Value>
struct Rgb {
  Value r;
  Value g;
  Value b;
};

template <typename Value>
CUDAIPC_INLINE Value mix(Value first, Value second, Value second_weight) {
  return (second - first) * second_weight + first;
}

// chroma_zero has been taken from `u` and `v`.
template <typename Lanes, typename Value>
CUDAIPC_INLINE Rgb<Value> from_yuv(const ColourMatrix& matrix, Value y, Value u, Value v) {
  const Value luma = y * Lanes::all(matrix.scale) + Lanes::all(matrix.offset);
  return {Lanes::saturate(v * Lanes::all(matrix.red_v) + luma),
          Lanes::saturate(u * Lanes::all(matrix.green_u) + (v * Lanes::all(matrix.green_v) + luma)),
          Lanes::saturate(u * Lanes::all(matrix.blue_u) + luma)};
}

template <typename Lanes, typename Value>
CUDAIPC_INLINE Rgb<Value> from_rgb(const ColourMatrix& matrix, Value r, Value g, Value b) {
  const Value scale = Lanes::all(matrix.scale);
  const Value offset = Lanes::all(matrix.offset);
  return {Lanes::saturate(r * scale + offset), Lanes::saturate(g * scale + offset),
          Lanes::saturate(b * scale + offset)};
}

// From the three samples of a pixel, as they are stored.
template <typename Lanes, typename Value>
CUDAIPC_INLINE Rgb<Value> from_samples(const ColourMatrix& matrix, Value a, Value b, Value c) {
  if (!is_yuv(matrix)) return from_rgb<Lanes>(matrix, a, b, c);
  const Value zero = Lanes::all(matrix.chroma_zero);
  return from_yuv<Lanes>(matrix, a, b - zero, c - zero);
}

// What is stored for a resized pixel, before rounding. Grey is in `r`.
template <typename Lanes, typename Value>
CUDAIPC_INLINE Rgb<Value> normalise(const OutputJob& output, Rgb<Value> pixel) {
  Value r = Lanes::saturate(pixel.r);
  const Value g = Lanes::saturate(pixel.g);
  const Value b = Lanes::saturate(pixel.b);
  if (output.channels == 1) {
    // These are the weights of OpenCV, Pillow and torchvision.
    r = r * Lanes::all(0.299F) + g * Lanes::all(0.587F) + b * Lanes::all(0.114F);
  }
  return {r * Lanes::all(output.scale[0]) + Lanes::all(output.bias[0]),
          g * Lanes::all(output.scale[1]) + Lanes::all(output.bias[1]),
          b * Lanes::all(output.scale[2]) + Lanes::all(output.bias[2])};
}
