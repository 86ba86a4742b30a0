// The instructions that move values: to and from memory, and between the lanes of a warp.
#pragma once

#include "arithmetic.hpp"

// The address that begins at operand `index`, for an access of `size` bytes.
inline uint64_t address_of(const Step& step, int index, int lane, Access access, int size) {
  const uint64_t address = step.get<uint64_t>(index, lane) + step.get<uint64_t>(index + 1, lane);
  if (address % size) step.faults.insert({MISALIGNED, step.first_lane.instruction, access});
  return address;
}

struct Global {
  template <class T>
  static void access(const Step& step, int lane, uint64_t address, Access access, auto perform) {
    Accessor who = step.first_lane;
    who.thread += lane;
    step.global.access<T>(address, access, who, step.faults, perform);
  }
};

// The compiler lays out shared memory and sets its barriers, so only the bounds are checked.
struct Shared {
  template <class T>
  static void access(const Step& step, int, uint32_t address, Access access, auto perform) {
    if (address + sizeof(T) <= step.shared.size()) {
      perform(reinterpret_cast<T*>(&step.shared[address]));
    } else {
      step.faults.insert({OUT_OF_BOUNDS, step.first_lane.instruction, access});
    }
  }
};

template <class Space, class T>
T load(const Step& step, int lane, uint64_t address) {
  T value{};
  Space::template access<T>(step, lane, address, READ, [&](T* cell) {
    value = *cell;
    return false;
  });
  return value;
}

template <class Space, class T>
void store(const Step& step, int lane, uint64_t address, T value) {
  Space::template access<T>(step, lane, address, WRITE, [&](T* cell) {
    return to_bits(std::exchange(*cell, value)) != to_bits(value);
  });
}

template <class Space, class T>
void define_loads_and_stores(Name space, Name type) {
  for (const int count : {1, 2, 4}) {
    const std::string suffix = space + (count > 1 ? ".v" + std::to_string(count) : "") + type;
    operations["ld" + suffix] = {Flow::PLAIN, count + 2, [count](const Step& step) {
      step.for_each_lane([&](int lane) {
        const uint64_t start = address_of(step, count, lane, READ, count * sizeof(T));
        for (int i = 0; i < count; ++i) {
          step.set(i, lane, load<Space, T>(step, lane, start + i * sizeof(T)));
        }
      });
    }};
    operations["st" + suffix] = {Flow::PLAIN, count + 2, [count](const Step& step) {
      step.for_each_lane([&](int lane) {
        const uint64_t start = address_of(step, 0, lane, WRITE, count * sizeof(T));
        for (int i = 0; i < count; ++i) {
          store<Space>(step, lane, start + i * sizeof(T), step.get<T>(2 + i, lane));
        }
      });
    }};
  }
}

// "atom" returns the old value, and "red" does not. Atomics on floats are left out on purpose:
// their sums depend on the order of the threads.
template <class T>
void define_atomic(Name suffix, auto combine) {
  for (const int n_results : {0, 1}) {
    const std::string opcode = (n_results ? "atom.global" : "red.global") + suffix;
    operations[opcode] = {Flow::PLAIN, n_results + 3, [=](const Step& step) {
      step.for_each_lane([&](int lane) {
        const uint64_t address = address_of(step, n_results, lane, ATOMIC, sizeof(T));
        const T value = step.get<T>(n_results + 2, lane);
        Global::access<T>(step, lane, address, ATOMIC, [&](T* cell) {
          std::atomic_ref<T> atomic(*cell);
          T old = atomic;
          while (!atomic.compare_exchange_weak(old, T(combine(old, value)))) {
          }
          if (n_results) step.set(0, lane, old);
          return true;
        });
      });
    }};
  }
}

// Each lane combines the values of the lanes that its own mask names.
template <class T>
void define_reduction(Name suffix, auto combine) {
  operations["redux.sync" + suffix] = {Flow::COLLECTIVE, 3, [=](const Step& step) {
    const Register values = step.operand(1);
    step.for_each_lane([&](int lane) {
      T result = from_bits<T>(values[lane]);
      for (Lanes rest = step.get<Lanes>(2, lane) & ~(1u << lane); rest; rest &= rest - 1) {
        result = combine(result, from_bits<T>(values[std::countr_zero(rest)]));
      }
      step.set(0, lane, result);
    });
  }};
}

// Each lane takes the value of another. Operand 3 cuts the warp into segments, and sets the limit
// past which a lane keeps its own value.
inline void define_shuffle(Name mode, auto source_of) {
  const bool goes_up = mode == "up";
  operations["shfl.sync." + mode + ".b32"] = {Flow::COLLECTIVE, 5, [=](const Step& step) {
    const Register values = step.operand(1);
    step.for_each_lane([&](int lane) {
      const int control = step.get<int>(3, lane), segment_bits = control >> 8 & 31;
      const int segment = lane & segment_bits, limit = segment | (control & 31 & ~segment_bits);
      const int source = source_of(lane, step.get<int>(2, lane) & 31, segment_bits);
      const bool is_within = goes_up ? source >= limit : source <= limit;
      step.set<uint32_t>(0, lane, values[is_within ? source : lane]);
    });
  }};
}

// Eight lanes give the row addresses of each 8 x 8 matrix of halves, and each lane gets two halves.
inline void load_matrices(const Step& step, int count, bool is_transposed) {
  uint64_t rows[WARP_SIZE];
  for (int lane = 0; lane < 8 * count; ++lane) rows[lane] = address_of(step, count, lane, READ, 16);
  for (int matrix = 0; matrix < count; ++matrix) {
    step.for_each_lane([&](int lane) {
      const auto entry = [&](int row, int column) -> uint32_t {
        if (is_transposed) std::swap(row, column);
        return load<Shared, uint16_t>(step, lane, rows[8 * matrix + row] + 2 * column);
      };
      const int row = lane / 4, column = lane % 4 * 2;
      step.set(matrix, lane, entry(row, column) | entry(row, column + 1) << 16);
    });
  }
}

// The tensor cores' D = A B + C, where A is 16 x 16 and B is 16 x 8, both of halves. The operands
// are four registers of D, four of A, two of B and four of C, each spread over the lanes.
// Tensor cores truncate. Here the sum is taken in float64 and truncated once.
inline void multiply_matrices(const Step& step) {
  double a[16][16], b[16][8];
  step.for_each_lane([&](int lane) {
    for (int half = 0; half < 2; ++half) {
      const auto value = [&](int index) -> float {
        return from_bits<_Float16>(step.get<uint32_t>(index, lane) >> 16 * half);
      };
      const int outer = lane / 4, inner = lane % 4 * 2 + half;
      for (int i = 0; i < 4; ++i) a[outer + i % 2 * 8][inner + i / 2 * 8] = value(4 + i);
      for (int i = 0; i < 2; ++i) b[inner + i * 8][outer] = value(8 + i);
    }
  });
  step.for_each_lane([&](int lane) {
    float results[4];
    for (int i = 0; i < 4; ++i) {
      const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
      double sum = step.get<float>(10 + i, lane);
      for (int inner = 0; inner < 16; ++inner) sum += a[row][inner] * b[inner][column];
      const float rounded = sum;
      results[i] = std::abs(rounded) > std::abs(sum) ? std::nextafter(rounded, 0.0f) : rounded;
    }
    for (int i = 0; i < 4; ++i) step.set(i, lane, results[i]);
  });
}

// An asynchronous copy from global to shared memory, which fills with zeros what it does not read.
// It completes at once here, so waiting for it does nothing.
inline void copy_to_shared(const Step& step) {
  step.for_each_lane([&](int lane) {
    const int size = step.get<int>(4, lane), n_read = step.get<int>(5, lane);
    const uint64_t to = address_of(step, 0, lane, WRITE, size);
    const uint64_t from = n_read ? address_of(step, 2, lane, READ, size) : 0;
    for (int at = 0; at < size; at += 4) {
      const uint32_t word = at < n_read ? load<Global, uint32_t>(step, lane, from + at) : 0;
      store<Shared>(step, lane, to + at, word);
    }
  });
}

inline void define_transfers() {
  for_all_types([]<class T>(T, Name type) {
    define_loads_and_stores<Global, T>(".global", type);
    define_loads_and_stores<Shared, T>(".shared", type);
    // A parameter is a register that the launch fills. Its offset is always 0.
    lanewise<T, T, int>("ld.param" + type, [](T value, int) { return value; });
  });
  for_integer_types([]<class T>(T, Name type) {
    const auto define = [&](Name name, auto combine) {
      if constexpr (sizeof(T) >= 4) define_atomic<T>(name + type, combine);
      if constexpr (sizeof(T) == 4) define_reduction<T>(name + type, combine);
    };
    define(".add", std::plus{});
    define(".min", std::ranges::min);
    define(".max", std::ranges::max);
  });
  define_shuffle("up", [](int lane, int by, int) { return lane - by; });
  define_shuffle("down", [](int lane, int by, int) { return lane + by; });
  define_shuffle("bfly", [](int lane, int by, int) { return lane ^ by; });
  define_shuffle("idx", [](int lane, int at, int segment_bits) {
    return (lane & segment_bits) | (at & ~segment_bits);
  });
  for (const int count : {1, 2, 4}) {
    for (const bool is_transposed : {false, true}) {
      const std::string shape = "x" + std::to_string(count) + (is_transposed ? ".trans" : "");
      operations["ldmatrix.sync.aligned.m8n8." + shape + ".shared.b16"] = {
          Flow::COLLECTIVE, count + 2,
          [=](const Step& step) { load_matrices(step, count, is_transposed); }};
    }
  }
  const auto do_nothing = [](const Step&) {};
  operations["mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"] = {
      Flow::COLLECTIVE, 14, multiply_matrices};
  operations["cp.async.shared.global"] = {Flow::PLAIN, 6, copy_to_shared};
  operations["cp.async.commit_group"] = {Flow::PLAIN, 0, do_nothing};
  operations["cp.async.wait_group"] = {Flow::PLAIN, 1, do_nothing};
  operations["bar.warp.sync"] = {Flow::COLLECTIVE, 1, do_nothing};
}
