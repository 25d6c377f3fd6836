// The Python face of the CPU kernels. It checks every array, so that the kernels need not.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "network.hpp"

namespace nb = nanobind;
using namespace spikepod;

// Several builds of this module may share a process, so the bound type is private to each.
namespace SPIKEPOD_MODULE {

template <class T>
using Array = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
template <class T>
using Optional = std::optional<Array<T>>;
// Samples, offsets, channels, values and lengths.
using BatchArrays = std::tuple<int, Array<const int64_t>, Array<const int32_t>,
                               Optional<const float>, Optional<const int32_t>>;
// For each layer: its variables, its last spikes, and its connections' delay lines.
using Lines = std::vector<Optional<float>>;
using StateArrays = std::vector<std::tuple<Array<float>, Optional<float>, Lines>>;

void require(bool holds, const char* fault) {
  if (!holds) throw std::invalid_argument(fault);
}

// Reads settings from the dictionaries and bytes that the engine's cpu/settings.py makes.
template <class T>
void read(nb::handle from, T& to) {
  to = nb::cast<T>(from);
}
template <class T>
void read_bytes(nb::handle from, T& to) {
  const auto bytes = nb::cast<nb::bytes>(from);
  require(bytes.size() == sizeof to, "a struct has the wrong size");
  std::memcpy(&to, bytes.data(), sizeof to);
}
void read(nb::handle from, ParamSettings& to);
void read(nb::handle from, ConnectionSettings& to);
void read(nb::handle from, NeuronKernel& to);
void read(nb::handle from, PopulationSettings& to);
void read(nb::handle from, ConvAxis& to);
void read(nb::handle from, ConvSettings& to);
void read(nb::handle from, LayerSettings& to);
template <class T>
void read(nb::handle from, std::optional<T>& to) {
  if (!from.is_none()) read(from, to.emplace());
}
template <class T>
void read(nb::handle from, std::vector<T>& to) {
  for (nb::handle item : from) read(item, to.emplace_back());
}
template <class... T>
void read_keys(nb::handle from, const char* const (&keys)[sizeof...(T)], T&... values) {
  const char* const* key = keys;
  (read(nb::object(from[*key++]), values), ...);
}

void read(nb::handle from, ParamSettings& to) {
  int kind;
  read_keys(from, {"name", "trained", "frozen", "half", "kind", "low", "high"}, to.name, to.trained,
            to.frozen, to.half, kind, to.dynamics.low, to.dynamics.high);
  to.dynamics.kind = Dynamics::Kind(kind);
  read_keys(from, {"longest", "pace", "bits", "pruned", "bfloat", "fixed"}, to.longest, to.pace,
            to.bits, to.pruned, to.bfloat, to.fixed);
}
void read(nb::handle from, ConnectionSettings& to) {
  read_keys(from, {"op", "weight", "senders", "lag"}, to.op, to.weight, to.senders, to.lag);
  read_keys(from, {"delay", "delays_synapses"}, to.delay, to.delays_synapses);
  read_keys(from, {"fan_in", "list_senders"}, to.fan_in, to.list_senders);
}
// The address of one in a library that stays loaded; or for a plan, only its sizes.
void read(nb::handle from, NeuronKernel& to) {
  if (nb::isinstance<nb::bytes>(from)) return read_bytes<NeuronSizes>(from, to);
  to = *reinterpret_cast<const NeuronKernel*>(nb::cast<uintptr_t>(from));
}
void read(nb::handle from, PopulationSettings& to) {
  read_keys(
      from, {"size", "slots", "neuron", "threshold", "dropout", "bias", "dynamics", "written"},
      to.size, to.slots, to.neuron, to.threshold, to.dropout, to.bias, to.dynamics, to.written);
}
void read(nb::handle from, ConvAxis& to) {
  read_keys(from, {"inputs", "outputs", "kernel", "stride", "padding", "pool"}, to.inputs,
            to.outputs, to.kernel, to.stride, to.padding, to.pool);
}
void read(nb::handle from, ConvSettings& to) {
  read_keys(from, {"sources", "channels", "y", "x", "max_pool"}, to.sources, to.channels, to.y,
            to.x, to.max_pool);
}
void read(nb::handle from, LayerSettings& to) {
  read_keys(from, {"connection", "population", "recurrence", "conv"}, to.connection, to.population,
            to.recurrence, to.conv);
}

Settings settings_of(nb::dict from) {
  Settings s;
  read_keys(from, {"layers", "batch_size", "rate_penalty", "target_rate"}, s.layers, s.batch_size,
            s.rate_penalty, s.target_rate);
  read_bytes(from["readout"], s.readout);
  read_keys(from["expected"], {"input", "fired", "listed"}, s.expected.input, s.expected.fired,
            s.expected.listed);
  Tuning& t = s.tuning;
  read_keys(from["tuning"],
            {"threads", "block_rows", "wave_rows", "wave_steps", "band_rows", "busy_share",
             "fixed_activity", "strip_neurons", "dense_share", "change_cost", "list_length",
             "traced", "lifts_caps"},
            t.threads, t.block_rows, t.wave_rows, t.wave_steps, t.band_rows, t.busy_share,
            t.fixed_activity, t.strip_neurons, t.dense_share, t.change_cost, t.list_length,
            t.traced, t.lifts_caps);
  return s;
}

Update update_of(nb::bytes from) {
  Update update;
  read_bytes(from, update);
  return update;
}

struct Kernels : Network {
  explicit Kernels(nb::dict settings) : Network(settings_of(settings)) {}

  std::vector<int32_t> lengths;  // of the last batch, which a backward pass outlives

  size_t output_size(const Batch& batch) const {
    const bool each_step = settings.readout.reduce == Reduce::kNone;
    return size_t(batch.samples) * (each_step ? batch.steps : 1) * settings.outputs();
  }

  Batch checked(const BatchArrays& arrays, const Array<float>& output) {
    const auto& [samples, offsets, channels, values, own] = arrays;
    const size_t rows = offsets.size() - 1, entries = channels.size();
    require(samples > 0 && offsets.size() > 1 && rows % samples == 0,
            "the batch has the wrong number of steps");
    const int64_t* first = offsets.data();
    require(
        *first == 0 && size_t(first[rows]) == entries && std::is_sorted(first, first + rows + 1),
        "the batch's offsets are out of order");
    require(!values || values->size() == entries, "the batch needs a value for each channel");
    uint32_t highest = 0;
    for (size_t k = 0; k < entries; ++k) highest = std::max<uint32_t>(highest, channels.data()[k]);
    require(highest < uint32_t(settings.inputs()),
            "the batch has a channel that the network lacks");
    Batch batch = {samples,
                   int(rows / samples),
                   first,
                   channels.data(),
                   values ? values->data() : nullptr,
                   own ? own->data() : nullptr};
    require(batch.steps < 1 << 24, "the batch has too many steps");
    require(!own || own->size() == size_t(samples), "the batch needs a length for each sample");
    const int skipped = settings.readout.reduce == Reduce::kNone ? 0 : settings.readout.skip_steps;
    for (int sample = 0; sample < samples; ++sample) {
      require(batch.length(sample) > skipped && batch.length(sample) <= batch.steps,
              "a sample has no step that counts, or more than the batch");
    }
    require(output.size() == output_size(batch), "the output does not match the batch");
    return batch;
  }

  std::vector<Carried> checked(const StateArrays& state, const Batch& batch) const {
    require(state.empty() || state.size() == settings.layers.size(), "the state lacks a layer");
    std::vector<Carried> carried;
    for (const auto& [variables, sent, lines] : state) {
      const LayerSettings& layer = settings.layers[carried.size()];
      const PopulationSettings& population = layer.population;
      const size_t size = size_t(batch.samples) * population.size;
      const bool hidden = carried.size() + 1 < state.size();
      require(variables.size() == size * (hidden ? kernel_for(population).states : 1) &&
                  (!hidden || (sent && sent->size() == size)),
              "the state does not match the batch");
      carried.push_back({variables.data(), hidden ? sent->data() : nullptr});
      require(lines.size() == 1u + bool(layer.recurrence), "the state lacks a connection");
      for (size_t k = 0; k < lines.size(); ++k) {
        const ConnectionSettings& own = k ? *layer.recurrence : layer.connection;
        if (!own.delay) continue;
        const size_t length = size_t(batch.samples) * own.delay->longest * own.senders;
        require(lines[k] && lines[k]->size() == length, "a delay line does not match the batch");
        carried.back().lines[k] = lines[k]->data();
      }
    }
    return carried;
  }

  Tensor& checked(const std::string& name, size_t size) {
    Tensor& found = tensor(name);
    require(size == size_t(found.neurons) * found.senders, "the tensor has the wrong size");
    return found;
  }
};

Tensor::Field field_of(const std::string& name) {
  const char* const names[] = {"value", "gradient", "m", "v"};
  const int index = std::find(names, names + Tensor::kFields, name) - names;
  require(index < Tensor::kFields, "a tensor has no such field");
  return static_cast<Tensor::Field>(index);
}

void write_tensor(Kernels& k, const std::string& name, const std::string& field,
                  Array<const float> from) {
  k.write(k.checked(name, from.size()), field_of(field), from.data());
}

void read_tensor(Kernels& k, const std::string& name, const std::string& field, Array<float> to) {
  k.read(k.checked(name, to.size()), field_of(field), to.data());
}

// None, or an array of the shape (samples, steps, size) for each hidden layer.
template <class T>
std::vector<T*> by_layer(const Kernels& k, const Batch& batch,
                         const std::vector<Array<T>>& arrays) {
  require(arrays.empty() || arrays.size() + 1 == k.settings.layers.size(),
          "a recording needs an array for each hidden layer");
  std::vector<T*> targets;
  for (const Array<T>& array : arrays) {
    const size_t size = k.settings.layers[targets.size()].population.size;
    require(array.size() == size * batch.samples * batch.steps, "a recording has the wrong size");
    targets.push_back(array.data());
  }
  return targets;
}

void evaluate(Kernels& k, const BatchArrays& arrays, const Array<float>& output,
              const StateArrays& state, const std::vector<Array<bool>>& rasters,
              const std::vector<Array<float>>& membranes) {
  const Batch batch = k.checked(arrays, output);
  k.evaluate(batch, output.data(), k.checked(state, batch), by_layer(k, batch, rasters),
             by_layer(k, batch, membranes));
}

void record(Kernels& k, const BatchArrays& arrays, const Array<float>& output,
            const StateArrays& state, float grad_threshold, unsigned seed, bool input_gradient,
            bool input_is_listed) {
  Batch batch = k.checked(arrays, output);
  std::vector<Carried> carried = k.checked(state, batch);
  if (batch.lengths) {
    k.lengths.assign(batch.lengths, batch.lengths + batch.samples);
    batch.lengths = k.lengths.data();
  }
  k.record(batch, output.data(), std::move(carried), {grad_threshold, seed}, input_gradient,
           input_is_listed);
}

void backward(Kernels& k, const Array<const float>& doutput, const Optional<float>& dinput) {
  const Batch* batch = k.recorded();
  require(batch && doutput.size() == k.output_size(*batch),
          "these gradients do not belong to a recorded pass");
  const size_t inputs = size_t(batch->samples) * batch->steps * k.settings.inputs();
  require(!dinput || (k.recorded_input() && dinput->size() == inputs),
          "the input's gradient was not recorded with this size");
  k.backward(doutput.data(), dinput ? dinput->data() : nullptr);
}

double update(Kernels& k, nb::bytes settings) {
  const Update update = update_of(settings);
  const nb::gil_scoped_release unlocked;
  return k.optimizer.update(update);
}

double step(Kernels& k, const BatchArrays& arrays, const Array<float>& output,
            const Array<const float>& doutput, float grad_threshold, unsigned seed,
            nb::bytes settings, const std::optional<nb::callable>& errand, nb::callable objective) {
  const Update update = update_of(settings);
  const nb::gil_scoped_release unlocked;
  const Batch batch = k.checked(arrays, output);
  require(doutput.size() == output.size(), "the output's gradient does not match it");
  std::function<void()> meanwhile;
  if (errand) {
    meanwhile = [&] {
      const nb::gil_scoped_acquire locked;
      (*errand)();
    };
  }
  return k.step(
      batch, output.data(), doutput.data(), {grad_threshold, seed}, update,
      [&](int first, int end) {
        const nb::gil_scoped_acquire locked;
        objective(first, end);
      },
      meanwhile);
}

void differentiate(Kernels& k, const BatchArrays& arrays, const Array<float>& output,
                   const Array<const float>& doutput, float grad_threshold, unsigned seed,
                   int first, int whole, nb::callable objective) {
  const nb::gil_scoped_release unlocked;
  const Batch batch = k.checked(arrays, output);
  require(doutput.size() == output.size(), "the output's gradient does not match it");
  require(first >= 0 && batch.samples <= whole - first, "the share lies outside its batch");
  k.differentiate(batch, output.data(), doutput.data(), {grad_threshold, seed, {first, whole}},
                  [&](int from, int end) {
                    const nb::gil_scoped_acquire locked;
                    objective(from, end);
                  });
}

void copy_gradient(Kernels& k, const Array<float>& flat, bool outwards) {
  require(flat.size() == k.optimizer.flat_size(), "the flat gradient has the wrong size");
  k.optimizer.copy_gradient(flat.data(), outwards);
}

std::vector<std::tuple<int64_t, int64_t, int64_t>> counts(const Kernels& k) {
  std::vector<std::tuple<int64_t, int64_t, int64_t>> all;
  for (const SpikeCounts& c : k.counts()) all.emplace_back(c.fired, c.dropped, c.listed);
  return all;
}

// Bytes read and merged, and each phase's seconds for its chores and for its tasks.
auto take_trace(Kernels& k) {
  const auto [work, phases] = k.take_trace();
  std::vector<std::tuple<std::vector<double>, std::vector<double>>> seconds;
  for (const Pool::Phase& phase : phases) seconds.emplace_back(phase.chores, phase.tasks);
  return std::tuple(work.read, work.merged, seconds);
}

double plan(nb::dict settings, int steps, nb::bytes update) {
  return Network::plan(settings_of(settings), steps, update_of(update));
}

}  // namespace SPIKEPOD_MODULE

NB_MODULE(SPIKEPOD_MODULE, module) {
  namespace own = SPIKEPOD_MODULE;
  using nb::literals::operator""_a;
  // PyTorch keeps a script's objects alive past the interpreter's end, which is no leak of ours.
  nb::set_leak_warnings(false);
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  module.def("plan", own::plan);
  nb::class_<own::Kernels>(module, "Kernels")
      .def(nb::init<nb::dict>())
      .def("reset_optimizer", [](own::Kernels& k) { k.optimizer.reset(); })
      .def("write", own::write_tensor, unlocked)
      .def("read", own::read_tensor, "name"_a, "field"_a, "to"_a.noconvert(), unlocked)
      .def("evaluate", own::evaluate, "batch"_a, "output"_a.noconvert(), "state"_a.noconvert(),
           "rasters"_a.noconvert(), "membranes"_a.noconvert(), unlocked)
      .def("record", own::record, "batch"_a, "output"_a.noconvert(), "state"_a.noconvert(),
           "grad_threshold"_a, "seed"_a, "input_gradient"_a, "input_is_listed"_a, unlocked)
      .def("backward", own::backward, "doutput"_a, "dinput"_a.noconvert().none(), unlocked)
      .def("update", own::update)
      .def("step", own::step, "batch"_a, "output"_a.noconvert(), "doutput"_a.noconvert(),
           "grad_threshold"_a, "seed"_a, "update"_a, "errand"_a.none(), "objective"_a)
      .def("differentiate", own::differentiate, "batch"_a, "output"_a.noconvert(),
           "doutput"_a.noconvert(), "grad_threshold"_a, "seed"_a, "first"_a, "whole"_a,
           "objective"_a)
      .def("flat_size", [](own::Kernels& k) { return k.optimizer.flat_size(); })
      .def("copy_gradient", own::copy_gradient, "flat"_a.noconvert(), "outwards"_a, unlocked)
      .def("take_trace", own::take_trace)
      .def("counts", own::counts);
}
