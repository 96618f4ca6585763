// The kinds of stage that cut, transform and rescale.
#include <bit>
#include <cmath>
#include <limits>

#include "engine/error.h"
#include "pipeline/file/stage_entry.h"
#include "pipeline/inputs.h"
#include "pipeline/stages/spectral.h"

namespace runnel {
namespace {

constexpr int64_t kLargestTransform = 16'384;
constexpr int64_t kMostFilters = 1024;
constexpr double kLargestNumber = std::numeric_limits<float>::max();

Wire Apply(StageEntry& entry, const Transform& transform, const std::vector<Wire>& inputs) {
  Wire out = entry.assembler().Run(transform, entry.assembler().Align(inputs)).front();
  out.model = nullptr;
  return out;
}

[[noreturn]] void RefuseShape(const SignalSpec& signal, const std::string& expected) {
  Refuse(Quoted(signal.name), " is ", ShapeText(signal.shape), " for every ", signal.period,
         " samples; expected ", expected);
}

Wire AudioInput(StageEntry& entry) {
  Wire in = entry.Input();
  if (entry.spec(in).content != Content::kAudio) {
    RefuseShape(entry.spec(in), "audio. Name the audio under 'from'");
  }
  return in;
}

std::vector<float> ReadTaper(Section& keys, int64_t window, const char* otherwise) {
  const std::vector<std::string>& names = TaperNames();
  const size_t fallback = std::ranges::find(names, otherwise) - names.begin();
  return Taper(names[keys.Choice("taper", fallback, names)], window);
}

// Of a spectrum that is [bins, 2].
int64_t BinsOf(const SignalSpec& signal) {
  const Shape shape = Squeezed(signal.shape);
  if (shape.size() != 2 || shape[1] != 2) RefuseShape(signal, "a spectrum, [bins,2]");
  return shape[0];
}

// The stage that an inverse names.
Wire ForwardOf(StageEntry& entry, const Wire& in) {
  const Field name = entry.keys.Need("of");
  Wire forward = entry.assembly.Find(name);
  if (forward.taper.empty()) name.Refuse(Quoted(name.Text()), " is no stage of stft");
  const int64_t bins = forward.transform_size / 2 + 1;
  if (BinsOf(entry.spec(in)) != bins || in.clock->period != forward.clock->period) {
    RefuseShape(entry.spec(in), absl::StrCat("[", bins, ",2] for every ", forward.clock->period));
  }
  absl::StrAppend(&entry.assembly.identity, " of ", name.Text());
  return forward;
}

// `high` may count back from half the rate, as in Kaldi.
MelBank ReadBank(StageEntry& entry, MelBank::Kind kind, int64_t size, double low) {
  const auto rate = static_cast<double>(entry.assembly.sample_rate);
  MelBank bank{.kind = kind,
               .filters = entry.keys.Count("bins", 80, 1, kMostFilters),
               .size = size,
               .sample_rate = rate,
               .low = entry.keys.Number("low", low, 0, rate / 2),
               .high = entry.keys.Number("high", 0, -rate / 2, rate / 2)};
  if (bank.high <= 0) bank.high += rate / 2;
  if (bank.high <= bank.low) Refuse("'high' is ", bank.high, " Hz; expected more than 'low'");
  return bank;
}

// One number, or one for each place on an item's last axis, spread over the item.
std::vector<float> ReadNumbers(StageEntry& entry, const char* key, float otherwise,
                               const SignalSpec& signal) {
  std::vector<float> given = {otherwise};
  if (const std::optional<Field> field = entry.keys.Find(key)) {
    given.clear();
    for (const Field& item : field->Items()) {
      given.push_back(static_cast<float>(item.Number(-kLargestNumber, kLargestNumber)));
    }
    const Shape shape = Squeezed(signal.shape);
    const int64_t last = shape.empty() ? 1 : shape.back();
    if (given.size() != 1 && std::ssize(given) != last) {
      field->Refuse("it has ", given.size(), " numbers; expected 1 or ", last);
    }
  }
  for (const float number : given) {
    absl::StrAppend(&entry.assembly.identity, " ", std::bit_cast<uint32_t>(number));
  }
  std::vector<float> numbers(signal.width());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = given[i % given.size()];
  return numbers;
}

}  // namespace

Windowing ReadEdges(Section& keys, int64_t window, int64_t hop) {
  Windowing windowing{
      .window = window, .hop = hop, .lead = keys.Count("lead", window - hop, 0, window - 1)};
  if (const std::optional<Field> fill = keys.Find("fill"); fill && !fill->IsNumber()) {
    const bool mirrors = keys.Choice("fill", 0, {"nearest", "mirror"}) == 1;
    if (mirrors && 2 * windowing.lead > window)
      fill->Refuse("a mirror fills at most half a window");
    windowing.edges = mirrors ? Edges::kMirrored : Edges::kRepeated;
  } else {
    windowing.fill = static_cast<float>(keys.Number("fill", 0, -kLargestNumber, kLargestNumber));
  }
  return windowing;
}

Wire ReadFrame(StageEntry& entry) {
  const int64_t window = entry.keys.Count("window", 0, 1, kLongestWindowInFile);
  const int64_t hop = entry.keys.Count("hop", window, 1, window);
  return entry.assembler().Window(entry.Input(), ReadEdges(entry.keys, window, hop));
}

Wire ReadOverlapAdd(StageEntry& entry) {
  const Wire in = entry.Input();
  const std::optional<Field> delay = entry.keys.Find("delay");
  if (!delay || delay->IsNumber()) {
    return entry.assembler().Overlap(in, entry.keys.Count("delay", 0, 0, kLongestWindowInFile));
  }
  if (in.model != nullptr) {
    for (const StateSpec& state : in.model->info().state) {
      if (state.name != delay->Text()) continue;
      absl::StrAppend(&entry.assembly.identity, " ", state.name);
      return entry.assembler().Overlap(in, ElementCount(state.shape));
    }
  }
  delay->Refuse("expected samples, or the name of that state of the model which is as long");
}

Wire ReadSplit(StageEntry& entry) { return entry.assembler().Split(entry.Input()); }

Wire ReadTranspose(StageEntry& entry) {
  const Wire in = entry.Input();
  return Apply(entry, Transposed(Squeezed(entry.spec(in).shape)), {in});
}

Wire ReadStft(StageEntry& entry) {
  const int64_t window = entry.keys.Count("window", 0, 2, kLargestTransform);
  const int64_t hop = entry.keys.Count("hop", 0, 1, window);
  const int64_t size = entry.keys.Count("size", window, window, kLargestTransform);
  const std::vector<float> taper = ReadTaper(entry.keys, window, "hann");
  const Wire windows =
      entry.assembler().Window(AudioInput(entry), ReadEdges(entry.keys, window, hop));
  Wire out = Apply(entry, Spectrum(taper, size), {windows});
  out.taper = taper;
  out.transform_size = size;
  return out;
}

Wire ReadIstft(StageEntry& entry) {
  const Wire in = entry.Input();
  const Wire forward = ForwardOf(entry, in);
  const int64_t delay = entry.keys.Count("delay", 0, 0, kLongestWindowInFile);
  const std::vector<float> taper = SynthesisTaper(forward.taper, forward.clock->period);
  return entry.assembler().Overlap(
      Apply(entry, InverseSpectrum(taper, forward.transform_size), {in}), delay);
}

Wire ReadIfft(StageEntry& entry) {
  const Wire in = entry.Input();
  const Wire forward = ForwardOf(entry, in);
  const std::vector<float> ones(forward.taper.size(), 1);
  return Apply(entry, InverseSpectrum(ones, forward.transform_size), {in});
}

Wire ReadMagnitude(StageEntry& entry) {
  const Wire in = entry.Input();
  return Apply(entry, Magnitude(BinsOf(entry.spec(in)), entry.keys.Number("power", 1, 0.01, 2)),
               {in});
}

Wire ReadMask(StageEntry& entry) {
  const Wire mask = entry.Input();
  const Field name = entry.keys.Need("on");
  const Wire signal = entry.assembly.Find(name);
  entry.assembler().NeedFloats(signal);
  absl::StrAppend(&entry.assembly.identity, " on ", name.Text());
  const Shape shape = Squeezed(entry.spec(signal).shape);
  const Shape mask_shape = Squeezed(entry.spec(mask).shape);
  const int64_t bins = shape.size() == 1 ? shape[0] : BinsOf(entry.spec(signal));
  if (mask_shape != shape && mask_shape != Shape{bins}) {
    RefuseShape(entry.spec(mask), absl::StrCat("a mask for ", ShapeText(shape)));
  }
  return Apply(entry, Masked(shape, mask_shape), {signal, mask});
}

Wire ReadMel(StageEntry& entry) {
  const Wire in = entry.Input();
  if (in.taper.empty() || entry.spec(in).width() != in.transform_size / 2 + 1) {
    RefuseShape(entry.spec(in), "the magnitude of a spectrum");
  }
  const bool is_htk = entry.keys.Choice("scale", 0, {"slaney", "htk"}) == 1;
  const MelBank::Kind kind = is_htk ? MelBank::Kind::kHtk : MelBank::Kind::kSlaney;
  return Apply(entry, MelFilters(ReadBank(entry, kind, in.transform_size, 0)), {in});
}

Wire ReadFbank(StageEntry& entry) {
  Section& keys = entry.keys;
  const int64_t rate = entry.assembly.sample_rate;
  const int64_t window = keys.Count("window", rate / 40, 2, kLargestTransform);
  const int64_t hop = keys.Count("hop", std::min(rate / 100, window), 1, window);
  // Kaldi keeps only whole windows, or else centres one on each hop that is half there.
  Windowing windowing{.window = window, .hop = hop, .tail = 1 - window};
  if (keys.Choice("snip_edges", 0, {"false", "true"}) == 0) {
    windowing.lead = window / 2 - hop / 2;
    windowing.tail = hop / 2 + 1 - hop;
    windowing.edges = Edges::kMirrored;
  }
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(window)));
  const MelBank bank = ReadBank(entry, MelBank::Kind::kKaldi, size, 20);
  const double preemphasis = keys.Number("preemphasis", 0.97, 0, 1);
  const Transform transform = KaldiFilterBank(ReadTaper(keys, window, "povey"), preemphasis, bank);
  return Apply(entry, transform, {entry.assembler().Window(AudioInput(entry), windowing)});
}

Wire ReadLog(StageEntry& entry) {
  const Wire in = entry.Input();
  const double floor = entry.keys.Number("floor", 1e-10, 1e-37, kLargestNumber);
  return Apply(entry, Logarithm(entry.spec(in).shape, floor), {in});
}

Wire ReadScale(StageEntry& entry) {
  const Wire in = entry.Input();
  std::vector<float> factors = ReadNumbers(entry, "by", 1, entry.spec(in));
  std::vector<float> offsets = ReadNumbers(entry, "add", 0, entry.spec(in));
  return entry.assembler().Scale(in, std::move(factors), std::move(offsets));
}

Wire ReadNormalize(StageEntry& entry) {
  const Wire in = entry.Input();
  if (!entry.keys.Find("mean") && !entry.keys.Find("std")) {
    if (entry.spec(in).width() == 1) RefuseShape(entry.spec(in), "a window, or 'mean' and 'std'");
    return Apply(entry, Standardised(entry.spec(in).shape), {in});
  }
  std::vector<float> offsets = ReadNumbers(entry, "mean", 0, entry.spec(in));
  std::vector<float> factors = ReadNumbers(entry, "std", 1, entry.spec(in));
  for (size_t i = 0; i < factors.size(); ++i) {
    if (!std::isnormal(factors[i])) entry.keys.Need("std").Refuse("expected no zero");
    offsets[i] /= -factors[i];
    factors[i] = 1 / factors[i];
  }
  return entry.assembler().Scale(in, std::move(factors), std::move(offsets));
}

}  // namespace runnel
