// What an operation sees when a warp runs it, and the table that finds operations by opcode.
#pragma once

#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <type_traits>

#include "memory.hpp"

constexpr int WARP_SIZE = 32;
using Lanes = uint32_t;  // a bit for each lane of a warp
using Register = std::array<uint64_t, WARP_SIZE>;

template <class T>
T from_bits(uint64_t bits) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(bits);
  } else {
    T value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }
}

// A signed integer is sign-extended, as PTX asks when a register is wider than the value.
template <class T>
uint64_t to_bits(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(value);
  } else {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
  }
}

// One instruction, as one warp runs it. Every operand is a register, constants too. An address
// is two operands, the base and the offset, and a vector is one operand for each element.
struct Step {
  Register* registers;
  const int32_t* operands;
  Lanes active;
  Accessor first_lane;
  GlobalMemory& global;
  std::span<uint8_t> shared;
  Faults& faults;

  Register& operand(int index) const { return registers[operands[index]]; }

  template <class T>
  T get(int index, int lane) const {
    return from_bits<T>(operand(index)[lane]);
  }

  template <class T>
  void set(int index, int lane, T value) const {
    operand(index)[lane] = to_bits(value);
  }

  void for_each_lane(auto action) const {
    const Lanes lanes = active;
    for (int lane = 0; lane < WARP_SIZE; ++lane) {
      if (lanes >> lane & 1) action(lane);
    }
  }
};

enum class Flow {
  PLAIN,
  COLLECTIVE,  // The warp's lanes exchange values, so all of them must have arrived.
  BARRIER,
  BRANCH,
  RETURN,
};

struct Operation {
  Flow flow;
  int n_operands;
  std::function<void(const Step&)> run = nullptr;
};

// The key is the whole opcode, such as "setp.lt.s32", so no modifier can be overlooked.
inline std::map<std::string, Operation> operations;

// Call `define(T{}, ".name")` for each PTX type of a family.
void for_bit_types(auto define) {
  define(uint8_t{}, ".b8");
  define(uint16_t{}, ".b16");
  define(uint32_t{}, ".b32");
  define(uint64_t{}, ".b64");
}

void for_integer_types(auto define) {
  define(uint8_t{}, ".u8");
  define(uint16_t{}, ".u16");
  define(uint32_t{}, ".u32");
  define(uint64_t{}, ".u64");
  define(int8_t{}, ".s8");
  define(int16_t{}, ".s16");
  define(int32_t{}, ".s32");
  define(int64_t{}, ".s64");
}

void for_float_types(auto define) {
  define(float{}, ".f32");
  define(double{}, ".f64");
}

void for_all_types(auto define) {
  for_bit_types(define);
  for_integer_types(define);
  for_float_types(define);
}
