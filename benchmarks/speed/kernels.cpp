// Times each product and sweep alone, on one core, as the headline network's second layer calls
// them: slab after slab of 974 senders, so that the weights come from beyond the L2 cache.
//
//     kernels BLOCK_ROWS ACTIVITY
//
// Prints a JSON object with the nanoseconds that each takes for a row of 64, in each round.
#include <chrono>
#include <cstdio>
#include <functional>
#include <random>
#include <string>

#include "../../kernels/cpu/population/leaky_sweep.hpp"

using namespace spikepod;

namespace {

constexpr int kSenders = 974, kSlabs = 16, kSteps = 100, kRounds = 15;
constexpr size_t kSlabSize = size_t(kSlabs) * kSlab * kSlab;
constexpr double kSpikeShare = 0.7;  // of the listed neurons

// One block's entries, by step and by sender.
struct Lists {
  Lists(int rows, double activity) : columns(kSlabs) {
    std::mt19937 random;
    std::uniform_real_distribution<double> uniform;
    std::vector<std::vector<uint32_t>> entries(kSlabs);
    for (int row = 0; row < rows; ++row) {
      for (int sender = 0; sender < kSenders; ++sender) {
        const double drawn = uniform(random) / activity;
        if (drawn >= 1) continue;
        if (drawn < kSpikeShare) index.push_back(sender);
        const uint32_t cell = row * kSlab + sender % kSlab;
        entries[sender / kSlab].push_back(cell * kEntryKinds +
                                          (drawn < kSpikeShare ? kSpike : kNear));
        ++listed;
      }
      start.push_back(index.size());
    }
    for (int from = 0; from < kSlabs; ++from) {
      columns[from].clear(rows, rows);
      std::vector<uint32_t> ranks(entries[from].size());
      columns[from].count_all(entries[from].data(), ranks.size(), 0, ranks.data());
      columns[from].allocate(1, false);
      columns[from].place_all(entries[from].data(), ranks.size(), 0, ranks.data());
      std::fill_n(columns[from].dspike(0), columns[from].padded_size(), 0);
    }
  }

  std::vector<int64_t> start = {0};
  std::vector<int32_t> index;
  std::vector<Columns> columns;
  size_t listed = 0;
};

template <class T>
T* zeros(size_t size) {
  HugeBuffer<T>& buffer = *new HugeBuffer<T>;
  buffer.resize(size);
  return buffer.clear(size);
}

struct Kernel {
  std::string name;
  size_t rows;                    // that a call reads
  std::function<void(int)> call;  // on a slab
};

template <class Weight, class Cell>
void add_products(std::vector<Kernel>& kernels, const std::string& type, Lists& x, int rows) {
  const SlabRows<Weight> weights = {zeros<Weight>(kSlabs * kSlabSize), zeros<float>(kSlab)};
  const Cell* tile = zeros<Cell>(rows * kSlab);
  float *dweights = zeros<float>(kSlabs * kSlabSize), *currents = zeros<float>(kSteps * kSlab);
  kernels.push_back({"currents " + type, x.index.size(), [=, &x](int slab) {
                       for (int row = 0; row < rows; row += kSteps) {
                         gather_currents<kVectors>(currents, weights.scales, 0,
                                                   weights.from(slab * kSlabSize / kSlab), 1,
                                                   {&x.start[row], x.index.data()}, kSteps);
                       }
                     }});
  Arriving arriving = {{}, {}, {nullptr, x.index.data()}, 1};
  const SlabOfNeurons neurons = {zeros<float>(kSlab), nullptr, 1, ~Bits{0}};
  Bits* words = zeros<Bits>(kSteps + 1) + 1;
  const ForwardSweep sweep = {zeros<float>(kSlab), currents, nullptr, 0, words, words, 1, kSteps};
  const LeakySweep lif({kSlab, kSlab, "lif"});
  kernels.push_back({"currents_in_lif " + type, x.index.size(), [=, &x](int slab) mutable {
                       if constexpr (std::is_same_v<Weight, Fixed>)
                         arriving.fixed = weights.from(slab * kSlabSize / kSlab);
                       if constexpr (std::is_same_v<Weight, float>)
                         arriving.floats = weights.from(slab * kSlabSize / kSlab);
                       for (int row = 0; row < rows; row += kSteps) {
                         arriving.rows.start = &x.start[row];
                         lif(neurons, sweep, weights.scales, arriving);
                       }
                     }});
  const auto by_sender = [&x](auto product) {
    return [=, &x](int slab) {
      for (int from = 0; from < kSlabs; ++from) {
        product(slab * kSlabSize + from * kSlab * kSlab, x.columns[from]);
      }
    };
  };
  kernels.push_back(
      {"weight_gradient " + type, x.index.size(), by_sender([=](size_t first, const Columns& own) {
         weight_gradient<kVectors>(dweights + first, tile, 1, own, own.cells(), kSlab, kSpike,
                                   false);
       })});
  kernels.push_back(
      {"both_gradients " + type, x.listed, by_sender([=](size_t first, const Columns& own) {
         both_gradients<kVectors>(dweights + first, own.dspike(0), weights.from(first / kSlab),
                                  tile, 1, own, own.cells(), kSlab);
       })});
}

template <class Neuron>
void add_sweeps(std::vector<Kernel>& kernels, int rows) {
  const NeuronKernel kernel = kernel_of<Neuron, false>();
  const char* name = Neuron::name();
  const SlabOfNeurons neurons = {zeros<float>(kernel.values * kSlab), nullptr, 1, ~Bits{0}};
  float *tile = zeros<float>(rows * kSlab), *slopes = zeros<float>(kSteps * kSlab);
  float *state = zeros<float>((kernel.states + 1) * kSlab), *dbias = zeros<float>(kSlab);
  Bits* words = zeros<Bits>(kSteps + 2) + 1;
  kernels.push_back({std::string("forward ") + name, size_t(rows), [=](int) {
                       for (int row = 0; row < rows; row += kSteps) {
                         kernel.sweep(neurons, {state, tile, nullptr, 0, words, words, 1, kSteps});
                       }
                     }});
  kernels.push_back({std::string("backward ") + name, size_t(rows), [=](int) {
                       for (int row = 0; row < rows; row += kSteps) {
                         kernel.sweep_back(
                             neurons,
                             {state, tile + row * kSlab, kernel.spike_feeds_back ? slopes : nullptr,
                              nullptr, words, words, dbias, nullptr, 0, kSteps});
                       }
                     }});
}

}  // namespace

int main(int, char** argv) {
  const FlushDenormals flush;
  const int rows = std::atoi(argv[1]) / kSteps * kSteps;
  Lists x(rows, std::atof(argv[2]));
  std::vector<Kernel> kernels;
  // The ceiling on a product: one long list, and one slab that stays in the L2 cache.
  kernels.push_back({"ceiling", x.index.size(), [&, table = zeros<float>(kSlabSize)](int) {
                       const int64_t end = x.index.size(),
                                     all[] = {0, end - int64_t{kEntriesAhead}, end};
                       gather_currents<kVectors>(table, table, 0, SlabRows<float>{table}, 1,
                                                 {all, x.index.data()}, 2);
                     }});
  add_products<float, float>(kernels, "float32", x, rows);
  add_products<Fixed, Twin>(kernels, "mixed16", x, rows);
  add_sweeps<Lif>(kernels, rows);
  add_sweeps<Adlif>(kernels, rows);
  std::vector<std::string> times(kernels.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t k = 0; k < kernels.size(); ++k) {
      for (int slab = 0; slab < kSlabs; ++slab) kernels[k].call(slab);
      const auto start = std::chrono::steady_clock::now();
      for (int slab = 0; slab < kSlabs; ++slab) kernels[k].call(slab);
      const std::chrono::duration<double, std::nano> took =
          std::chrono::steady_clock::now() - start;
      times[k] += (round ? ", " : "") + std::to_string(took.count() / kSlabs / kernels[k].rows);
    }
  }
  for (size_t k = 0; k < kernels.size(); ++k) {
    std::printf("%c\"%s\": [%s]", k ? ',' : '{', kernels[k].name.c_str(), times[k].c_str());
  }
  std::puts("}");
}
