#include "feed/transducer_samples.h"

#include <charconv>

#include "bundle/transducer_files.h"
#include "data/audio/kaldi_fbank.h"
#include "data/clips.h"
#include "data/fit.h"
#include "data/recognise.h"
#include "data/step_log.h"
#include "graph/io.h"
#include "runtime/sample_loop.h"
#include "runtime/session.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// One of the models, with the inputs of each of its runs on a clip.
class RecordedPart {
 public:
  RecordedPart(const Session& session, const InputSpecs& inputs)
      : session_(session), inputs_(inputs) {}

  /// sherpa-onnx feeds the inputs by their order, not by their names.
  std::vector<Tensor> run(const std::vector<Tensor>& tensors) {
    Sample sample;
    for (size_t i = 0; i < tensors.size(); ++i) sample.push_back({inputs_[i].name, tensors[i]});
    runs.push_back(fit_sample(sample, inputs_));
    std::vector<Tensor> outputs = session_.run(runs.back());
    for (Tensor& output : outputs) output = detached_copy(output);
    return outputs;
  }

  std::vector<Sample> runs;

 private:
  const Session& session_;
  const InputSpecs& inputs_;
};

struct LoadedPart {
  Model model;
  InputSpecs inputs;
  Session session;
};

LoadedPart load_transducer_part(const Runtime& runtime, const fs::path& file) {
  const Model model = load_model(file);
  return {model, input_specs(model), Session(runtime, model)};
}

[[noreturn]] void fail_interface(const Model& model, std::string_view expected) {
  fail(
      "{} does not have {}, as icefall's exports do, so it cannot be fed audio; drop -c, or give "
      "one model its own inputs as arrays",
      quote_path(model.file), expected);
}

int64_t count_in_metadata(const Model& model, const std::string& key) {
  constexpr int64_t kLargest = 100'000;
  const std::string* text = lookup(model.metadata, key);
  int64_t count = 0;
  if (text) std::from_chars(text->data(), text->data() + text->size(), count);
  if (count < 1 || count > kLargest)
    fail_interface(model, "a number `" + key + "` in its metadata");
  return count;
}

Tensor initial_state(const Model& model, const InputSpec& input) {
  if (!input.shape || !is_numeric(input.type)) fail_interface(model, "states of a known shape");
  Shape shape = *input.shape;
  for (int64_t& size : shape) size = size < 0 ? 1 : size;
  check_tensor_size(input.type, shape);
  const TensorBuffer zeros = allocate_tensor(input.type, shape);
  std::ranges::fill(zeros.bytes, std::byte{});
  return zeros.tensor;
}

/// The encoder's first output, [1, frames, width], for each chunk. A streaming encoder takes
/// overlapping chunks, and its other outputs are its next states.
std::vector<Tensor> encode_clip(const LoadedPart& encoder, RecordedPart& part, const Tensor& wave) {
  constexpr int64_t kUsualBands = 80;
  constexpr int64_t kMostBands = 256;
  const Model& model = encoder.model;
  const Shape shape = encoder.inputs[0].shape.value_or(Shape());
  if (shape.size() != 3 || shape[2] > kMostBands) fail_interface(model, "filter banks as input");
  const Tensor features =
      kaldi_fbank(wave.values<float>(), static_cast<int>(shape[2] > 0 ? shape[2] : kUsualBands));
  if (!model.metadata.contains("decode_chunk_len")) {
    if (encoder.inputs.size() != 2) fail_interface(model, "features and their length as inputs");
    return {part.run({features, make_vector<int64_t>({features.shape[1]})})[0]};
  }
  if (encoder.inputs.size() != model.graph.outputs.size())
    fail_interface(model, "an output for each state");
  const int64_t length = count_in_metadata(model, "T");
  const int64_t step = count_in_metadata(model, "decode_chunk_len");
  std::vector<Tensor> fed(1);
  for (const InputSpec& input : std::span(encoder.inputs).subspan(1))
    fed.push_back(initial_state(model, input));
  std::vector<Tensor> encoded;
  for (int64_t first = 0; first + length <= features.shape[1]; first += step) {
    fed[0] = sliced(features, 1, first, length);
    fed = part.run(fed);
    encoded.push_back(fed[0]);
  }
  return encoded;
}

/// Greedy search, with at most one token a frame.
void search_greedily(const std::vector<Tensor>& encoded, int64_t context_size,
                     RecordedPart& decoder, RecordedPart& joiner) {
  constexpr int64_t kBlank = 0;
  std::vector<int64_t> context(context_size, -1);
  context.back() = kBlank;
  const auto predict = [&] { return decoder.run({make_tensor({1, context_size}, context)})[0]; };
  Tensor predicted = predict();
  for (const Tensor& chunk : encoded) {
    if (chunk.rank() != 3) fail("the encoder gives {}, not frames", format_shape(chunk.shape));
    for (int64_t time = 0; time < chunk.shape[1]; ++time) {
      const Tensor frame = reshaped(sliced(chunk, 1, time, 1), {1, chunk.shape[2]});
      const Tensor scores = convert(joiner.run({frame, predicted})[0], DataType::float32);
      const std::span<const float> values = scores.values<float>();
      const int64_t token = std::ranges::max_element(values) - values.begin();
      if (token == kBlank) continue;
      context.erase(context.begin());
      context.push_back(token);
      predicted = predict();
    }
  }
}

class Transcriber {
 public:
  Transcriber(const Runtime& runtime, const TransducerFiles& files)
      : role_(files.role), encoder_(load_transducer_part(runtime, files.encoder)) {
    if (encoder_.inputs.empty()) fail_interface(encoder_.model, "an input");
    if (role_ == TransducerPart::encoder) return;
    decoder_ = load_transducer_part(runtime, files.decoder);
    joiner_ = load_transducer_part(runtime, files.joiner);
    if (decoder_->inputs.size() != 1) fail_interface(decoder_->model, "one input");
    if (joiner_->inputs.size() != 2) fail_interface(joiner_->model, "two inputs");
  }

  /// The runs of the part that the samples are for.
  std::vector<Sample> runs_on(const Tensor& wave) const {
    RecordedPart encoder(encoder_.session, encoder_.inputs);
    const std::vector<Tensor> encoded = encode_clip(encoder_, encoder, wave);
    if (!decoder_ || !joiner_) return std::move(encoder.runs);
    RecordedPart decoder(decoder_->session, decoder_->inputs);
    RecordedPart joiner(joiner_->session, joiner_->inputs);
    search_greedily(encoded, count_in_metadata(decoder_->model, "context_size"), decoder, joiner);
    return std::move(role_ == TransducerPart::decoder ? decoder.runs : joiner.runs);
  }

 private:
  TransducerPart role_;
  LoadedPart encoder_;
  std::optional<LoadedPart> decoder_;
  std::optional<LoadedPart> joiner_;
};

}  // namespace

Samples open_transducer_samples(const SampleInput& input, const SampleOptions& options,
                                const Model& model, const Runtime& runtime) {
  const auto* path = std::get_if<fs::path>(&input);
  if (!path || !options.audio_config.empty()) return nullptr;
  const std::optional<TransducerFiles> files = find_transducer(model.file);
  if (!files || !holds_audio(*path)) return nullptr;
  const std::array wave{InputSpec{kBareWaveform, DataType::float32, Shape{1, -1}}};
  const Samples clips = open_samples(input, options, wave, runtime.monitor);
  const Transcriber transcriber(runtime, *files);
  // A run of the decoder or the joiner gives each layer one row, so it takes many to fit them.
  const size_t wanted = files->role == TransducerPart::encoder ? 256 : 1024;
  const size_t most_of_a_clip = std::max<size_t>(wanted / clips->size(), 1);
  const auto names = std::make_shared<std::vector<std::string>>();
  Reader log = log_steps([&](const StepRecorder& record) {
    for_each_sample(runtime, *clips, "transcribing", [&](size_t index, const Sample& clip) {
      return Commit([&, index, runs = transcriber.runs_on(clip[0].tensor)] {
        const size_t count = std::min(most_of_a_clip, runs.size());
        for (size_t i = 0; i < count; ++i) {
          const size_t step = i * runs.size() / count;
          record(runs[step]);
          names->push_back(fmt::format("{}, step {}", clips->describe(index), step + 1));
        }
      });
    });
  });
  if (log.size == 0)
    fail("no clip in {} fills one chunk of the encoder; give longer ones", quote_path(*path));
  note(runtime.monitor, fmt::format("transcribing {} from Kaldi's filter banks gave {}",
                                    count_of(clips->size(), "clip"), count_of(log.size, "sample")));
  log.describe = [names](size_t i) { return (*names)[i]; };
  return as_samples(std::move(log));
}

}  // namespace onnxq
