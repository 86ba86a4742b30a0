// Runs a parsed kernel. Blocks run on OS threads, and a block's warps take turns between barriers.
// Both go in shuffled order. A warp runs each instruction for all of its lanes at once.

#include <numeric>
#include <random>
#include <thread>

#include "transfers.hpp"

// parsing.py numbers the registers, and puts these first.
enum SpecialRegister { THREAD_ID, LANE_ID, BLOCK_ID, N_BLOCKS };

// launching.py mirrors these two structs.
struct Instruction {
  const Operation* operation;
  int32_t guard;  // the register of a predicate, or -1
  int32_t is_negated;
  int32_t operands[14];
};

struct Launch {
  const Instruction* code;
  const uint64_t* initial_values;  // of each register: constants, labels and parameters
  const Extent* extents;
  int32_t n_registers, n_extents, n_blocks, n_warps, shared_bytes, n_workers, seed;
};

struct Warp {
  std::vector<Register> registers;
  // A branch can part the lanes. Each entry holds the lanes that wait at one instruction.
  std::map<int32_t, Lanes> paths;
  Lanes unfinished;
};

// One OS thread, which runs one block at a time.
class Worker {
  const Launch& launch;
  GlobalMemory& global;
  std::vector<Warp> warps;
  std::vector<uint8_t> shared;

 public:
  Faults faults;

  Worker(const Launch& launch, GlobalMemory& global)
      : launch(launch), global(global), warps(launch.n_warps), shared(launch.shared_bytes) {
    for (int index = 0; index < launch.n_warps; ++index) {
      std::vector<Register>& registers = warps[index].registers;
      registers.resize(launch.n_registers);
      for (int i = 0; i < launch.n_registers; ++i) registers[i].fill(launch.initial_values[i]);
      std::iota(registers[THREAD_ID].begin(), registers[THREAD_ID].end(), index * WARP_SIZE);
      std::iota(registers[LANE_ID].begin(), registers[LANE_ID].end(), 0);
      registers[N_BLOCKS].fill(launch.n_blocks);
    }
  }

  void run_block(int32_t block) {
    std::ranges::fill(shared, 0xA5);  // A kernel must not count on zeros.
    for (Warp& warp : warps) {
      warp.registers[BLOCK_ID].fill(block);
      warp.unfinished = ~Lanes{0};
      warp.paths = {{0, warp.unfinished}};
    }
    std::vector<int32_t> running(warps.size());
    std::iota(running.begin(), running.end(), 0);
    std::minstd_rand random(launch.seed + block);
    for (int32_t epoch = 0; !running.empty(); ++epoch) {
      std::ranges::shuffle(running, random);
      for (const int32_t index : running) {
        run_to_barrier(warps[index], {block, epoch, index * WARP_SIZE, 0});
      }
      std::erase_if(running, [&](int32_t index) { return warps[index].paths.empty(); });
    }
  }

 private:
  bool can_run(int32_t at, Lanes lanes, const Warp& warp) const {
    const Flow flow = launch.code[at].operation->flow;
    return lanes == warp.unfinished || (flow != Flow::COLLECTIVE && flow != Flow::BARRIER);
  }

  static Lanes passing_guard(const Instruction& instruction, Lanes lanes, const Warp& warp) {
    if (instruction.guard < 0) return lanes;
    const Register& predicate = warp.registers[instruction.guard];
    Lanes holds = 0;
    for (int lane = 0; lane < WARP_SIZE; ++lane) holds |= Lanes(predicate[lane] != 0) << lane;
    return lanes & (instruction.is_negated ? ~holds : holds);
  }

  // The path that is furthest behind goes first, so that lanes join again as soon as they can.
  void run_to_barrier(Warp& warp, Accessor who) {
    const auto wait_at = [&](int32_t at, Lanes lanes) {
      if (lanes) warp.paths[at] |= lanes;
    };
    while (!warp.paths.empty()) {
      const auto path = std::ranges::find_if(warp.paths, [&](const auto& waiting) {
        return can_run(waiting.first, waiting.second, warp);
      });
      if (path == warp.paths.end()) {
        faults.insert({DIVERGED, warp.paths.begin()->first});
        warp.paths.clear();
        return;
      }
      const auto [start, lanes] = *path;
      const auto next_path = warp.paths.erase(path);
      const int32_t join = next_path == warp.paths.end() ? -1 : next_path->first;

      int32_t at = start;
      for (; at != join && launch.code[at].operation->run && can_run(at, lanes, warp); ++at) {
        const Instruction& instruction = launch.code[at];
        who.instruction = at;
        if (const Lanes active = passing_guard(instruction, lanes, warp)) {
          instruction.operation->run(
              {warp.registers.data(), instruction.operands, active, who, global, shared, faults}
          );
        }
      }
      if (at == join || !can_run(at, lanes, warp)) {
        wait_at(at, lanes);
        continue;
      }

      const Instruction& instruction = launch.code[at];
      const Lanes active = passing_guard(instruction, lanes, warp);
      wait_at(at + 1, lanes & ~active);
      if (instruction.operation->flow == Flow::BRANCH) {
        wait_at(warp.registers[instruction.operands[0]][0], active);
      } else if (instruction.operation->flow == Flow::RETURN) {
        warp.unfinished &= ~active;
      } else if (active) {
        wait_at(at + 1, active);
        return;
      }
    }
  }
};

static const bool is_defined = [] {
  define_arithmetic();
  define_transfers();
  operations["bar.sync"] = {Flow::BARRIER, 1};
  operations["bra"] = {Flow::BRANCH, 1};
  operations["ret"] = {Flow::RETURN, 0};
  return true;
}();

// Null if no operation has this opcode and takes so many operands.
extern "C" const Operation* find_operation(const char* opcode, int n_operands) {
  const auto found = operations.find(opcode);
  const bool fits = found != operations.end() && found->second.n_operands == n_operands;
  return fits ? &found->second : nullptr;
}

// Run every block, and then call `report` once for each distinct fault.
extern "C" void run(const Launch& launch, void (*report)(const Fault&)) {
  GlobalMemory global({launch.extents, size_t(launch.n_extents)});
  std::vector<int32_t> blocks(launch.n_blocks);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::shuffle(blocks, std::mt19937(launch.seed));

  std::atomic<int32_t> n_taken = 0;
  std::mutex mutex;
  Faults faults;
  const auto work = [&] {
    Worker worker(launch, global);
    for (int32_t turn; (turn = n_taken++) < launch.n_blocks;) worker.run_block(blocks[turn]);
    const std::lock_guard guard(mutex);
    faults.merge(worker.faults);
  };
  {
    std::vector<std::jthread> others;
    for (int i = 1; i < std::min(launch.n_workers, launch.n_blocks); ++i) others.emplace_back(work);
    work();
  }
  for (const Fault& fault : faults) report(fault);
}
