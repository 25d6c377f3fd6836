#include "stage.hpp"

#include <algorithm>
#include <locale>
#include <map>
#include <sstream>
#include <stdexcept>

#include "../codelets/affine.hpp"

namespace spikepod {
namespace {

// One part of a description: "key value key value …".
class Settings {
 public:
  explicit Settings(const std::string& text) {
    std::istringstream words(text);
    for (std::string key, value; words >> key >> value;) values_[key] = value;
  }

  template <class T = unsigned>
  T get(const std::string& key) const {
    const auto found = values_.find(key);
    std::istringstream text(found == values_.end() ? "" : found->second);
    text.imbue(std::locale::classic());
    T value;
    if (!(text >> value)) throw std::invalid_argument("the stage's description lacks " + key);
    return value;
  }

 private:
  std::map<std::string, std::string> values_;
};

// Counts round tiles 1 to `usable`. Tile 0 is left to the framework.
Tiles run_of_tiles(unsigned start, unsigned count, unsigned usable) {
  Tiles tiles(count);
  for (unsigned i = 0; i < count; ++i) tiles[i] = 1 + (start + i) % usable;
  return tiles;
}

List parse_list(const Settings& part, const Stage& stage, unsigned usable, unsigned lag) {
  return {part.get("size"), part.get("slots"), run_of_tiles(part.get("hub"), stage.batch, usable),
          part.get<float>("scale"), lag};
}

Layer parse_layer(const Settings& part, const Stage& stage, unsigned usable) {
  const List& heard = stage.heard(stage.layers.size());
  Layer layer{};
  unsigned place = 0;
  for_each_tile_neuron([&](auto neuron) {
    if (part.get<std::string>("neuron") == neuron.name()) {
      layer.kind = place;
      layer.states = neuron.kStates;
      layer.neuron_parameters = neuron.kParameters;
    }
    ++place;
  });
  if (!layer.states) throw std::invalid_argument("no neuron " + part.get<std::string>("neuron"));
  layer.size = part.get("size");
  layer.width = part.get("width");
  layer.inputs = heard.senders;
  layer.bias = part.get("bias");
  layer.threshold = part.get<float>("threshold");
  layer.readout = part.get("readout");
  layer.tiles = run_of_tiles(part.get("tile"), (layer.size - 1) / layer.width + 1, usable);
  layer.list.lag = heard.lag + 1 - part.get("delay");
  if (layer.readout) {
    layer.spiking = part.get("spiking");
    layer.gain = part.get<float>("gain");
  } else {
    layer.index = part.get("index");
    layer.recurrence = part.get("recurrence");
    layer.cutoff = part.get("cutoff");
    layer.list = parse_list(part, stage, usable, layer.list.lag);
  }
  return layer;
}

}  // namespace

unsigned Layer::count(unsigned tile) const { return std::min(width, size - first(tile)); }

Stage Stage::parse(const std::string& description) {
  std::istringstream parts(description);
  std::string text;
  std::getline(parts, text, ';');
  const Settings head(text);
  Stage stage{};
  stage.batch = head.get("batch");
  stage.steps = head.get("steps");
  stage.shape = head.get("shape");
  stage.first = head.get("first");
  stage.half = head.get("half");
  stage.keep = head.get("keep");
  stage.slope = head.get<float>("slope");
  stage.rate_penalty = head.get<float>("rate_penalty");
  stage.target_rate = head.get<float>("target_rate");
  const unsigned usable = head.get("usable");
  stage.input = parse_list(head, stage, usable, 0);
  while (std::getline(parts, text, ';')) {
    stage.layers.push_back(parse_layer(Settings(text), stage, usable));
  }
  if (stage.layers.empty()) throw std::invalid_argument("the stage's description has no layer");
  return stage;
}

std::vector<Port> Stage::inputs() const {
  std::vector<Port> ports = {{"lists", false, input.hubs, std::size_t{steps} * input_length()},
                             {"near", false, {0}, 1},
                             {"draws", true, {0}, kDraws}};
  for (const Layer& layer : layers) {
    ports.push_back({"parameters", false, layer.tiles, std::size_t{layer.width} * layer.rows()});
    ports.push_back({"dynamics", false, layer.tiles, layer.width * layer.neuron_parameters});
  }
  return ports;
}

std::vector<Port> Stage::outputs() const {
  std::vector<Port> ports;
  for (std::size_t l = 0; l < layers.size(); ++l) {
    const Layer& layer = layers[l];
    const std::size_t step = std::size_t{batch} * layer.width;
    const std::size_t recorded = keeps_record(l) ? steps : 1;
    ports.push_back(layer.readout
                        ? Port{"trace", false, layer.tiles, steps * step}
                        : Port{"record", false, layer.list.hubs, recorded * layer.list.length()});
    ports.push_back({"membranes", false, layer.tiles, (keeps_membranes(layer) ? steps : 1) * step});
    if (!layer.readout) ports.push_back({"tallies", true, layer.list.hubs, kTallies});
  }
  return ports;
}

std::vector<int> Stage::differentiable_inputs() const {
  std::vector<int> indices;
  if (!first) indices.push_back(kLists);
  for (std::size_t l = 0; l < layers.size(); ++l) indices.push_back(parameters_input(l));
  return indices;
}

}  // namespace spikepod
