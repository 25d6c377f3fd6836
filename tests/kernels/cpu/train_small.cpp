// Trains a small network that uses every vector operation, and prints its logits after each step.
//
//     train_small THREADS SAMPLES
#include <cstdio>
#include <random>

#include "../../../kernels/cpu/network.hpp"

int main(int, char** argv) {
  using namespace spikepod;
  const int threads = std::atoi(argv[1]), samples = std::atoi(argv[2]);
  const Dynamics decay = {Dynamics::kDecay, 0.001f, 0.999f};
  const auto matrix = [](const char* name, int senders, int lag) {
    return ConnectionSettings{"dense", {name, true, false, true}, senders, lag};
  };
  const auto kernels = [](const char* name, int senders, int lag) {
    return ConnectionSettings{"conv", {name, true, false, true}, senders, lag};
  };
  ConnectionSettings mixed = {"dense", {"layers.2.weight"}, 20, 0};
  mixed.weight.fixed = true;
  Settings settings;
  // The convolutions take 2 × 5 × 7 to 6 × 5 × 7, pooled to 6 × 2 × 3, and that to 5 × 3 × 2.
  settings.layers = {
      {kernels("maps.0.weight", 70, 0),
       {210, 210, "lif", 1, 0.2, {{"maps.0.bias"}}, {{"maps.0.beta", true, false, false, decay}}},
       {},
       {{2, 6, {5, 5, 3, 1, 1, 2}, {7, 7, 3, 1, 1, 2}, false}}},
      {kernels("maps.1.weight", 36, 1),
       {30, 30, "lif-subtract", 1, 0, {}, {{"maps.1.beta", false, false, false, decay}}},
       {},
       {{6, 5, {2, 3, 2, 1, 1, 1}, {3, 2, 3, 2, 1, 1}, true}}},
      {matrix("layers.0.weight", 30, 0),
       {70, 70, "lif", 1, 0.2, {{"layers.0.bias"}}, {{"layers.0.beta", true, false, false, decay}}},
       matrix("layers.0.recurrent", 70, 1)},
      {matrix("layers.1.weight", 70, 0),
       {20, 8, "lif-subtract", 1, 0, {}, {{"layers.1.beta", false, false, false, decay}}},
       {{"diagonal", {"layers.1.recurrent"}, 20, 1}}},
      {mixed,
       {300,
        300,
        "lif",
        1,
        0.2,
        {{"layers.2.bias"}},
        {{"layers.2.beta", false, false, false, decay}}}},
      {matrix("readout.weight", 300, 0), {5, 5, "lif", INFINITY, 0, {{"readout.bias"}}}}};
  settings.readout = {Reduce::kSoftmaxSum,     1, 1, false, false, 0.8f, 1, INFINITY,
                      Surrogate::kExponential, 2};
  settings.batch_size = samples;
  settings.rate_penalty = settings.target_rate = 0.1f;
  settings.expected = {0.1, 0.1, 0.1};
  settings.tuning = {threads, 20, 100, 100, 4, 0.3f, false, 128, 0.25f};
  Network network(settings);

  std::mt19937 random;
  for (const char* name :
       {"maps.0.weight", "maps.1.weight", "layers.0.weight", "layers.0.recurrent",
        "layers.1.weight", "layers.2.weight", "readout.weight"}) {
    Tensor& tensor = network.tensor(name);
    std::vector<float> values(tensor.neurons * tensor.senders);
    for (float& value : values) value = (int(random() % 2001) - 1000) / 2017.0f;
    network.write(tensor, Tensor::kValue, values.data());
  }
  const std::vector<float> beta(300, 0.9f);
  for (const char* name :
       {"maps.0.beta", "maps.1.beta", "layers.0.beta", "layers.1.beta", "layers.2.beta"}) {
    network.write(network.tensor(name), Tensor::kValue, beta.data());
  }

  std::vector<int64_t> offsets = {0};
  std::vector<int32_t> channels;
  for (int row = 0; row < samples * 8; ++row) {
    for (int channel = 0; channel < 70; ++channel) {
      if (random() % 4 == 0) channels.push_back(channel);
    }
    offsets.push_back(channels.size());
  }
  const Update adamw = {true, 0.003f, 3e-5f, 0, 1, 10, 30, 1};
  for (unsigned step = 0; step < 3; ++step) {
    std::vector<float> logits(samples * 5), dlogits(logits);
    const Batch batch = {samples, 8, offsets.data(), channels.data(), nullptr, nullptr};
    const auto objective = [&](int first, int end) {
      for (int i = 5 * first; i < 5 * end; ++i) dlogits[i] = logits[i] - 7 * (i % 4 == 0);
    };
    const auto errand = [step] { std::printf("%u\n", step); };
    std::printf("%g\n", network.step(batch, logits.data(), dlogits.data(), {0.5f, step}, adamw,
                                     objective, errand));
    for (float logit : logits) std::printf("%g\n", logit);
  }
}
