// The instructions in which each lane computes one result from its own operands.
// NVIDIA's "Parallel Thread Execution ISA" defines them. Approximate ones are left out, because
// their bits are the hardware's secret.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "operations.hpp"

using Name = const std::string&;

// Operand 0 receives `formula` of the other operands.
template <class Result, class... Inputs>
void lanewise(Name opcode, auto formula) {
  const auto run = [formula]<size_t... I>(const Step& step, std::index_sequence<I...>) {
    Register& result = step.operand(0);
    const Register* inputs[] = {&step.operand(I + 1)...};
    step.for_each_lane([&](int lane) {
      result[lane] = to_bits<Result>(formula(from_bits<Inputs>((*inputs[I])[lane])...));
    });
  };
  operations[opcode] = {Flow::PLAIN, 1 + sizeof...(Inputs), [run](const Step& step) {
                          run(step, std::index_sequence_for<Inputs...>{});
                        }};
}

template <class T>
void define_moves(T, Name type) {
  lanewise<T, T>("mov" + type, std::identity{});
  lanewise<T, T, T, bool>("selp" + type, [](T a, T b, bool first) { return first ? a : b; });
}

template <class T>
void define_logic(T, Name type) {
  lanewise<T, T, T>("and" + type, std::bit_and{});
  lanewise<T, T, T>("or" + type, std::bit_or{});
  lanewise<T, T, T>("xor" + type, std::bit_xor{});
}

template <class T>
void define_comparisons(T, Name type) {
  const auto define = [&](Name test, auto holds) {
    // An ordered test fails if an operand is NaN, and an unordered one then holds.
    lanewise<bool, T, T>("setp." + test + type, [holds](T a, T b) {
      return a == a && b == b && holds(a, b);
    });
    if constexpr (std::is_floating_point_v<T>) {
      lanewise<bool, T, T>("setp." + test + "u" + type, [holds](T a, T b) {
        return a != a || b != b || holds(a, b);
      });
    }
  };
  define("eq", std::equal_to{});
  define("ne", std::not_equal_to{});
  define("lt", std::less{});
  define("le", std::less_equal{});
  define("gt", std::greater{});
  define("ge", std::greater_equal{});
}

template <class T>
void define_bits(T, Name type) {
  static constexpr uint32_t width = 8 * sizeof(T);
  lanewise<T, T>("not" + type, std::bit_not{});
  lanewise<T, T, uint32_t>("shl" + type, [](T a, uint32_t by) { return by < width ? a << by : 0; });
  lanewise<uint32_t, T>("popc" + type, [](T a) { return std::popcount(a); });
  lanewise<uint32_t, T>("clz" + type, [](T a) { return std::countl_zero(a); });
  lanewise<T, T, T, uint8_t, uint8_t>("bfi" + type, [](T field, T into, int start, int length) {
    for (int bit = 0; bit < length && start + bit < int(width); ++bit) {
      into = (into & ~(T(1) << (start + bit))) | (field >> bit & 1) << (start + bit);
    }
    return into;
  });
  // The parser names a `mov` from or to a vector of N parts "packN" or "unpackN".
  for (const int n_parts : {2, 4}) {
    const int part_width = width / n_parts;
    const uint64_t mask = (uint64_t(1) << part_width) - 1;
    const std::string suffix = std::to_string(n_parts) + type;
    operations["pack" + suffix] = {Flow::PLAIN, 1 + n_parts, [=](const Step& step) {
      step.for_each_lane([&](int lane) {
        uint64_t whole = 0;
        for (int part = 0; part < n_parts; ++part) {
          whole |= (step.get<uint64_t>(1 + part, lane) & mask) << part * part_width;
        }
        step.set(0, lane, whole);
      });
    }};
    operations["unpack" + suffix] = {Flow::PLAIN, 1 + n_parts, [=](const Step& step) {
      step.for_each_lane([&](int lane) {
        const uint64_t whole = step.get<T>(n_parts, lane);
        for (int part = 0; part < n_parts; ++part) {
          step.set(part, lane, whole >> part * part_width & mask);
        }
      });
    }};
  }
}

template <class T>
void define_integers(T, Name type) {
  static constexpr uint32_t width = 8 * sizeof(T);
  static constexpr bool is_signed = std::is_signed_v<T>;
  using Wide = std::conditional_t<is_signed, int64_t, uint64_t>;
  using Wider = std::conditional_t<is_signed, __int128, unsigned __int128>;
  lanewise<T, T, T>("add" + type, std::plus{});
  lanewise<T, T, T>("sub" + type, std::minus{});
  lanewise<T, T, T>("mul.lo" + type, std::multiplies{});
  lanewise<T, T, T>("mul.hi" + type, [](T a, T b) { return Wider(a) * b >> width; });
  lanewise<Wide, T, T>("mul.wide" + type, [](T a, T b) { return Wide(a) * b; });
  lanewise<T, T, T, T>("mad.lo" + type, [](T a, T b, T c) { return a * b + c; });
  lanewise<Wide, T, T, Wide>("mad.wide" + type, [](T a, T b, Wide c) { return Wide(a) * b + c; });
  // A GPU does not trap on a division by 0, nor on one that overflows.
  lanewise<T, T, T>("div" + type, [](T a, T b) { return b ? Wider(a) / b : -1; });
  lanewise<T, T, T>("rem" + type, [](T a, T b) { return b ? Wider(a) % b : -1; });
  lanewise<T, T, T>("min" + type, [](T a, T b) { return std::min(a, b); });
  lanewise<T, T, T>("max" + type, [](T a, T b) { return std::max(a, b); });
  lanewise<T, T>("neg" + type, std::negate{});
  lanewise<T, T>("abs" + type, [](T a) { return a < 0 ? -a : a; });
  lanewise<T, T, uint32_t>("shr" + type, [](T a, uint32_t by) {
    return Wider(a) >> std::min(by, width);
  });
  lanewise<T, T, uint8_t, uint8_t>("bfe" + type, [](T a, uint32_t start, uint32_t length) {
    const Wider field = Wider(a) >> std::min(start, width);
    const int above = 128 - std::min(length, width);
    return length ? field << above >> above : 0;
  });
}

template <class T>
void define_floats(T, Name type) {
  // Without ".rn" the assembler may fuse a product with a sum. They are never fused here.
  for (const std::string rounding : {"", ".rn"}) {
    lanewise<T, T, T>("add" + rounding + type, std::plus{});
    lanewise<T, T, T>("sub" + rounding + type, std::minus{});
    lanewise<T, T, T>("mul" + rounding + type, std::multiplies{});
  }
  lanewise<T, T, T>("div.rn" + type, std::divides{});
  lanewise<T, T>("rcp.rn" + type, [](T a) { return 1 / a; });
  lanewise<T, T>("sqrt.rn" + type, [](T a) { return std::sqrt(a); });
  lanewise<T, T, T, T>("fma.rn" + type, [](T a, T b, T c) { return std::fma(a, b, c); });
  lanewise<T, T>("neg" + type, std::negate{});
  lanewise<T, T>("abs" + type, [](T a) { return std::abs(a); });
  // These two pass over a NaN, and take -0 to be below +0.
  lanewise<T, T, T>("min" + type, [](T a, T b) {
    return a == b ? (std::signbit(a) ? a : b) : std::fmin(a, b);
  });
  lanewise<T, T, T>("max" + type, [](T a, T b) {
    return a == b ? (std::signbit(a) ? b : a) : std::fmax(a, b);
  });
  lanewise<bool, T, T>("setp.nan" + type, [](T a, T b) { return a != a || b != b; });
  lanewise<bool, T, T>("setp.num" + type, [](T a, T b) { return a == a && b == b; });
  lanewise<T, T>("cvt.rmi" + type + type, [](T a) { return std::floor(a); });
  lanewise<T, T>("cvt.rpi" + type + type, [](T a) { return std::ceil(a); });
  lanewise<T, T>("cvt.rzi" + type + type, [](T a) { return std::trunc(a); });
  lanewise<T, T>("cvt.rni" + type + type, [](T a) { return std::nearbyint(a); });
}

// A float becomes an integer by truncation, and saturates where it is out of range.
template <class Integer, class Float>
Integer truncated(Float value) {
  using Limits = std::numeric_limits<Integer>;
  if (value != value) {
    const bool has_top_bit = sizeof(Float) == 8 || sizeof(Integer) == 8;
    return Integer(uint64_t(has_top_bit) << (8 * sizeof(Integer) - 1));
  }
  if (value <= Float(Limits::min())) return Limits::min();
  return value >= Float(Limits::max()) ? Limits::max() : Integer(value);
}

template <class T>
void define_conversions(T, Name type) {
  for_integer_types([&]<class From>(From, Name from) {
    lanewise<T, From>("cvt" + type + from, std::identity{});
  });
  for_float_types([&]<class Float>(Float, Name real) {
    lanewise<Float, T>("cvt.rn" + real + type, std::identity{});
    lanewise<T, Float>("cvt.rzi" + type + real, truncated<T, Float>);
  });
}

// Each nibble of the selector picks one of the eight bytes, or with its top bit that byte's sign.
inline uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  const uint64_t bytes = uint64_t(high) << 32 | low;
  uint32_t result = 0;
  for (int place = 0; place < 4; ++place, selector >>= 4) {
    const int8_t byte = bytes >> 8 * (selector & 7);
    result |= uint32_t(uint8_t(selector & 8 ? byte >> 7 : byte)) << 8 * place;
  }
  return result;
}

inline void define_arithmetic() {
  for_all_types([](auto zero, Name type) {
    define_moves(zero, type);
    define_comparisons(zero, type);
  });
  for_bit_types([](auto zero, Name type) {
    define_logic(zero, type);
    define_bits(zero, type);
  });
  for_integer_types([](auto zero, Name type) {
    define_integers(zero, type);
    define_conversions(zero, type);
  });
  for_float_types([](auto zero, Name type) { define_floats(zero, type); });
  define_moves(false, ".pred");
  define_logic(false, ".pred");
  lanewise<bool, bool>("not.pred", std::logical_not{});
  lanewise<double, float>("cvt.f64.f32", std::identity{});
  lanewise<float, double>("cvt.rn.f32.f64", std::identity{});
  lanewise<float, _Float16>("cvt.f32.f16", std::identity{});
  lanewise<double, _Float16>("cvt.f64.f16", std::identity{});
  lanewise<uint32_t, uint32_t, uint32_t, uint32_t>("prmt.b32", permute_bytes);
}
