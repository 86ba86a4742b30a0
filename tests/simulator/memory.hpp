// A kernel's global memory, which checks every access for bounds, alignment and races.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <vector>

// launching.py mirrors these two enums, and the structs Fault and Extent.
enum Access : int32_t { READ, WRITE, ATOMIC };
enum Problem : int32_t { RACE, OUT_OF_BOUNDS, MISALIGNED, DIVERGED };

struct Fault {
  Problem problem;
  int32_t instruction;
  Access access = READ;
  // The other fields describe a race: its array, and the earlier of its two accesses.
  int32_t extent = -1;
  int32_t earlier_instruction = -1;
  Access earlier_access = READ;

  auto operator<=>(const Fault&) const = default;
};

using Faults = std::set<Fault>;

// The bytes of one array that the kernel was given, or of several that overlap.
struct Extent {
  uint64_t start, stop, element_size;
};

// The thread that makes an access. Its epoch counts the barriers that its block has passed.
struct Accessor {
  int32_t block, epoch, thread, instruction;
};

// Who has accessed one element in one way. It keeps just enough to tell whether a new access
// races with any of them, so the verdict does not depend on the order in which threads ran.
class History {
  static constexpr int32_t NOBODY = 0, SEVERAL = -1;
  int32_t block_plus_one, epoch, thread;  // Zeroed memory reads as NOBODY.

 public:
  int32_t instruction;

  // Nothing orders two blocks. Inside a block, only a barrier orders two threads.
  bool is_concurrent_with(Accessor who) const {
    if (block_plus_one == NOBODY) return false;
    return block_plus_one != who.block + 1 || (epoch == who.epoch && thread != who.thread);
  }

  void add(Accessor who) {
    if (!is_concurrent_with(who)) {
      block_plus_one = who.block + 1;
      epoch = who.epoch;
      thread = who.thread;
      instruction = who.instruction;
    } else if (block_plus_one != who.block + 1) {
      block_plus_one = SEVERAL;
    } else {
      thread = SEVERAL;
    }
  }
};

// What the checker knows of one element. Blocks on different OS threads take turns by its lock.
struct Shadow {
  History by_access[3];
  std::atomic_flag is_locked;

  void lock() {
    while (is_locked.test_and_set(std::memory_order_acquire)) {
    }
  }
  void unlock() { is_locked.clear(std::memory_order_release); }
};

class GlobalMemory {
  using Shadows = std::unique_ptr<Shadow[], decltype(&free)>;
  std::span<const Extent> extents;
  std::vector<Shadows> shadows;

 public:
  explicit GlobalMemory(std::span<const Extent> extents) : extents(extents) {
    // With calloc, only the pages that a kernel touches cost anything.
    for (const Extent& extent : extents) {
      const size_t n_elements = (extent.stop - extent.start) / extent.element_size + 1;
      shadows.emplace_back(static_cast<Shadow*>(calloc(n_elements, sizeof(Shadow))), free);
    }
  }

  // Check an access, and carry it out by calling `perform` with the pointer. An access out of
  // bounds is left undone. For a write, `perform` returns whether the value changed.
  template <class T>
  void access(uint64_t address, Access access, Accessor who, Faults& faults, auto perform) {
    for (int32_t index = 0; index < int32_t(extents.size()); ++index) {
      const Extent& extent = extents[index];
      if (address < extent.start || address > extent.stop - sizeof(T)) continue;
      Shadow* first = &shadows[index][(address - extent.start) / extent.element_size];
      Shadow* last = &shadows[index][(address - extent.start + sizeof(T) - 1) / extent.element_size];
      const std::lock_guard guard(*first);
      const bool has_changed = perform(reinterpret_cast<T*>(address));
      record(*first, index, access, has_changed, who, faults);
      for (Shadow* further = first + 1; further <= last; ++further) {
        const std::lock_guard further_guard(*further);
        record(*further, index, access, has_changed, who, faults);
      }
      return;
    }
    faults.insert({OUT_OF_BOUNDS, who.instruction, access});
  }

 private:
  // Two reads never race, nor do two atomics, nor two writes of the same value.
  static void record(
      Shadow& shadow, int32_t extent, Access access, bool has_changed, Accessor who, Faults& faults
  ) {
    for (const Access earlier : {READ, WRITE, ATOMIC}) {
      const History& history = shadow.by_access[earlier];
      const bool conflicts = earlier != access || (access == WRITE && has_changed);
      if (conflicts && history.is_concurrent_with(who)) {
        faults.insert({RACE, who.instruction, access, extent, history.instruction, earlier});
      }
    }
    shadow.by_access[access].add(who);
  }
};
