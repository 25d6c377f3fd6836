// The whole network: cuts a batch into waves, takes each through the layers, and updates.
#pragma once

#include "conv_stack.hpp"
#include "layer.hpp"
#include "optimizer.hpp"
#include "outlet.hpp"
#include "population/input.hpp"
#include "population/readout.hpp"
#include "population/spiking.hpp"

namespace spikepod {

struct Training {
  float grad_threshold;
  unsigned seed;
  Share share = {};
};

class Network {
 public:
  explicit Network(Settings chosen) : Network(std::move(chosen), Memory::kAllocate) {
    for (Tensor* tensor : tensors_) tensor->reserve(memory_, pool_, Tensor::kValue);
  }

  // The bytes that `step` takes for a batch of that many steps, by the functions that allocate
  // them.
  static double plan(Settings chosen, int steps, const Update& update) {
    Network network(std::move(chosen), Memory::kCount);
    const float value = 1;
    const Batch batch = {network.settings.batch_size, steps, nullptr, nullptr, &value, nullptr};
    const std::vector<int> cuts = network.begin_step(batch, nullptr, {}, update);
    for (Tensor* tensor : network.tensors_) {
      tensor->reserve(network.memory_, network.pool_, Tensor::kValue);
    }
    network.pass_.update = &update;
    network.begin_wave(cuts.rbegin()[1], cuts.back(), 0, steps);
    return network.memory_.bytes();
  }

  const Settings settings;
  Optimizer optimizer{tensors_, memory_, pass_};

  Tensor& tensor(const std::string& name) {
    for (Tensor* tensor : tensors_) {
      if (tensor->param.name == name) return *tensor;
    }
    throw std::invalid_argument("there is no tensor " + name);
  }

  // These two copy a field from and to the layout of the weights file.
  void write(Tensor& tensor, Tensor::Field field, const float* from) {
    optimizer.settle();
    tensor.reserve(memory_, pool_, field);
    ++tensor.revision;
    pool_.run(tensor.slabs, [&](int slab, int) { tensor.write(field, slab, from); });
  }
  void read(Tensor& tensor, Tensor::Field field, float* to) {
    optimizer.settle();
    tensor.reserve(memory_, pool_, field);
    pool_.run(tensor.slabs, [&](int slab, int) {
      if (field == Tensor::kGradient) tensor.merge_copies(slab);
      tensor.read(field, slab, to);
    });
  }

  // Since the last call: the counted work, and the phases of a traced pool.
  std::pair<Work, std::vector<Pool::Phase>> take_trace() {
    Work total;
    for (Scratch& scratch : scratch_) {
      const Work own = std::exchange(scratch.work, {});
      total.read += own.read, total.merged += own.merged;
    }
    return {total, pool_.take_trace()};
  }

  // Of the last pass, for each hidden layer.
  std::vector<SpikeCounts> counts() const {
    std::vector<SpikeCounts> all = source_->counts();
    for (const Spiking& population : hidden_) all.push_back(population.out.counts);
    return all;
  }

  // Keeps no history. `rasters` and `membranes` are empty, or have a cleared array for each hidden
  // layer.
  void evaluate(const Batch& batch, float* output, std::vector<Carried> carried,
                const std::vector<bool*>& rasters, std::vector<float*> membranes = {}) {
    begin(batch, output, std::move(carried), std::nullopt);
    pass_.membranes = std::move(membranes);
    const int steps = settings.tuning.wave_steps;
    const std::vector<int> cuts = Wave::cuts(batch, steps, settings.tuning);
    for (size_t i = 1; i < cuts.size(); ++i) {
      int longest = 0;
      for (int k = cuts[i - 1]; k < cuts[i]; ++k) longest = std::max(longest, batch.length(k));
      for (int first_step = 0; first_step < longest; first_step += steps) {
        begin_wave(cuts[i - 1], cuts[i], first_step, steps);
        forward_wave();
        for (size_t k = 0; k < rasters.size(); ++k) draw(k, rasters[k]);
      }
    }
  }

  // A step in parts. `record` keeps the history of the whole batch, and `backward` uses it up. It
  // still reads the batch's lengths, and fills `dinput` if `input_gradient` was set.
  void record(const Batch& batch, float* output, std::vector<Carried> carried, Training training,
              bool input_gradient, bool input_is_listed = false) {
    begin(batch, output, std::move(carried), training);
    pass_.input_gradient = input_gradient;
    pass_.input_is_listed = input_is_listed;
    begin_wave(0, batch.samples, 0, batch.steps);
    forward_wave();
    recorded_ = true;
  }
  const Batch* recorded() const { return recorded_ ? &pass_.batch : nullptr; }
  bool recorded_input() const { return pass_.input_gradient; }
  void backward(const float* doutput, float* dinput) {
    recorded_ = false;
    optimizer.clear_gradient();
    backward_wave(doutput);
    if (dinput) source_->write_gradient(pass_, dinput);
  }

  // The same parts, a wave at a time. objective(first, end) fills those samples' rows of `doutput`.
  // The caller's thread does `errand`, if there is one, while the others begin.
  template <class Objective>
  double step(const Batch& batch, float* output, const float* doutput, Training training,
              const Update& update, Objective objective, std::function<void()> errand = {}) {
    run_waves(begin_step(batch, output, training, update), doutput, &update, objective, errand);
    return optimizer.update(update);
  }

  // `step` without the update, so that replicas can first sum their gradients.
  template <class Objective>
  void differentiate(const Batch& batch, float* output, const float* doutput, Training training,
                     Objective objective) {
    begin(batch, output, {}, training);
    run_waves(Wave::cuts(batch, batch.steps, settings.tuning), doutput, nullptr, objective, {});
  }

 private:
  template <class Objective>
  void run_waves(const std::vector<int>& cuts, const float* doutput, const Update* update,
                 Objective objective, std::function<void()> errand) {
    optimizer.clear_gradient();
    for (size_t i = 1; i < cuts.size(); ++i) {
      if (i + 1 == cuts.size()) pass_.update = update;
      begin_wave(cuts[i - 1], cuts[i], 0, pass_.batch.steps);
      if (i == 1) pool_.add_errand(std::move(errand));
      forward_wave();
      objective(cuts[i - 1], cuts[i]);
      backward_wave(doutput);
    }
  }

  Network(Settings chosen, Memory::Purpose purpose)
      : settings(std::move(chosen)),
        memory_(purpose),
        pool_(purpose == Memory::kCount ? 1 : settings.tuning.threads, settings.tuning.traced),
        scratch_(purpose == Memory::kCount ? 0 : settings.tuning.threads),
        pass_{pool_, scratch_},
        readout_(settings) {
    if (settings.convolutions()) {
      source_ = std::make_unique<ConvStack>(settings);
    } else {
      source_ = std::make_unique<Input>(settings);
    }
    source_->list_tensors(tensors_);
    Signal* x = &source_->signal;
    for (size_t i = settings.convolutions(); i < settings.layers.size(); ++i) {
      if (settings.layers[i].connection.op == "identity") {
        outlet_.emplace(*x);
        break;
      }
      Spiking* hidden =
          i + 1 < settings.layers.size() ? &hidden_.emplace_back(settings, i) : nullptr;
      Population& population = hidden ? static_cast<Population&>(*hidden) : readout_;
      frozen_below_.push_back(std::all_of(tensors_.begin(), tensors_.end(), [](Tensor* tensor) {
        return tensor->param.frozen || !tensor->param.trained;
      }));
      auto connection = connect(settings.layers[i].connection, population, settings.tuning, i);
      layers_.emplace_back(*x, std::move(connection), population).list_tensors(tensors_);
      if (hidden) x = &hidden->out.signal;
    }
  }

  void begin(const Batch& batch, float* output, std::vector<Carried> carried,
             std::optional<Training> training) {
    recorded_ = false;
    for (Spiking& population : hidden_) population.out.counts = {};
    pass_.batch = batch;
    pass_.output = output;
    pass_.carried = std::move(carried);
    pass_.membranes.clear();
    pass_.training = training.has_value();
    pass_.input_gradient = false;
    pass_.grad_threshold = training ? training->grad_threshold : 1;
    pass_.seed = training ? training->seed : 0;
    pass_.share = training && training->share.whole ? training->share : Share{0, batch.samples};
    pass_.update = nullptr;
  }

  std::vector<int> begin_step(const Batch& batch, float* output, Training training,
                              const Update& update) {
    begin(batch, output, {}, training);
    optimizer.reserve(update);
    return Wave::cuts(batch, batch.steps, settings.tuning);
  }

  void begin_wave(int first_sample, int end, int first_step, int steps) {
    pool_.drop_additions();
    pass_.wave = Wave(pass_.batch, first_sample, end - first_sample, first_step, steps,
                      settings.tuning, groups_);
    source_->reserve(memory_, pass_);
    for (Layer& layer : layers_) layer.reserve(memory_, pass_);
    for (Tensor* tensor : tensors_) {
      const bool gathers =
          pass_.training && tensor->param.trained && tensor->stage != Tensor::kApplied;
      if (gathers) tensor->reserve(memory_, pool_, Tensor::kGradient);
    }
  }

  void forward_wave() {
    source_->forward(pass_);
    for (Layer& layer : layers_) layer.forward(pass_);
    if (outlet_) outlet_->forward(pass_);
  }

  void backward_wave(const float* doutput) {
    pass_.doutput = doutput;
    optimizer.gathers_gradient();
    if (outlet_) outlet_->backward(pass_);
    // The gradient goes no further down than the lowest layer that learns.
    for (size_t i = layers_.size(); i-- > 0;) {
      layers_[i].backward(pass_);
      if (frozen_below_[i] && !pass_.input_gradient) return;
    }
    source_->backward(pass_);
  }

  void draw(int layer, bool* raster) const {
    const int dense = layer - settings.convolutions();
    dense < 0 ? source_->draw(pass_, layer, raster) : hidden_[dense].out.draw(pass_, raster);
  }

  const int groups_ = Split::groups(settings);
  Memory memory_;
  Pool pool_;
  std::vector<Scratch> scratch_;
  Pass pass_;
  std::unique_ptr<Source> source_;
  std::deque<Spiking> hidden_;
  Readout readout_;
  std::optional<Outlet> outlet_;
  std::vector<Layer> layers_;
  std::vector<bool> frozen_below_;  // for each layer: whether no tensor below it learns
  Tensors tensors_;
  bool recorded_ = false;
};

}  // namespace spikepod
