#include "config/config.h"

#include <gmock/gmock.h>

#include "config/redis_url.h"
#include "config/wording.h"
#include "pipeline/settings/model_settings.h"
#include "pipeline/settings/values.h"
#include "tests/support/temporary_folder.h"

namespace runnel {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

template <class Target>
Assignments<Target> Flags(const std::vector<Setting<Target>>& table,
                          const std::vector<std::pair<std::string, std::string>>& typed) {
  Assignments<Target> given;
  for (const auto& [flag, value] : typed) {
    const auto setting =
        std::ranges::find(table, flag, [](const auto& each) { return FlagFor(each.key); });
    EXPECT_EQ(Assign(*setting, value, given), absl::OkStatus());
  }
  return given;
}

class ConfigTest : public testing::Test {
 protected:
  absl::StatusOr<Config> Read(const std::string& text, const Config& flags = {}) {
    return ReadConfig(folder_.Write("runnel.yaml", text), flags);
  }

  TemporaryFolder folder_;
};

TEST_F(ConfigTest, MergeKeysShareSettings) {
  const auto config = Read(R"(
models:
  - &wide {path: a.onnx, sample_rate: 16000, unscaled: true}
  - {<<: *wide, name: b, sample-rate: 8000})");
  ASSERT_EQ(config.status(), absl::OkStatus());
  EXPECT_EQ(config->models.at(1).path, config->models.at(0).path);
  EXPECT_EQ(Applied(config->models.at(1).settings),
            (ModelSettings{.sample_rate = 8000, .unscaled = true}));
  EXPECT_THAT(Read("models: [&a {<<: *a}]").status().ToString(), testing::HasSubstr("circular"));
}

TEST_F(ConfigTest, KeysAndFlagsGiveTheSameSettings) {
  ModelSettings expected{
      .frames = {{"a=b", {576, 512}}}, .overlap_add = {{"out", 128}}, .sample_rate = 16000};
  expected.model.pinned = {{"sr", "16000"}, {"mask", "1,0"}};
  expected.model.shapes = {{"input:0", {1, kAnySize}}};
  expected.model.state_pairs = {{"hn", "h"}};
  expected.model.state_mode = StateMode::kCarry;
  expected.model.outputs = {"y", "z"};
  expected.model.precision = Precision::kBFloat16;

  EXPECT_EQ(Applied(Flags(ModelSettingTable(), {{"--set", "sr=16000"},
                                                {"--set", "mask=1, 0"},
                                                {"--shape", "input:0=[1,any]"},
                                                {"--state", "hn=h"},
                                                {"--state", "carry"},
                                                {"--output", "y"},
                                                {"--output", "z"},
                                                {"--frame", "a=b=576:512"},
                                                {"--overlap-add", "out=128"},
                                                {"--sample-rate", "16000"},
                                                {"--precision", "bf16"}})),
            expected);
  const auto config = Read(R"(
models:
  - path: model.onnx
    set: {sr: 16000, mask: [true, false]}
    shape:
      "input:0": [1, any]
    state: [carry, {hn: h}]
    output: [y, z]
    frame: a=b=576:512
    overlap-add: {out: 128}
    sample_rate: 16000
    Precision: BF16)");
  ASSERT_EQ(config.status(), absl::OkStatus());
  EXPECT_EQ(Applied(config->models.at(0).settings), expected);
}

TEST_F(ConfigTest, PathsAreRelativeToTheFile) {
  const auto config = Read("models: [a.onnx, /b.onnx]\ntls: {key: tls/key.pem}");
  ASSERT_EQ(config.status(), absl::OkStatus());
  EXPECT_EQ(config->models.at(0).path, folder_.Path("a.onnx"));
  EXPECT_EQ(config->models.at(1).path, "/b.onnx");
  EXPECT_EQ(Applied(config->server).access.tls.key, folder_.Path("tls/key.pem"));
}

TEST_F(ConfigTest, FlagsOverrideTheFile) {
  const Config flags{Flags(ServerSettingTable(), {{"--threads", "3"}, {"--store", "memory"}})};
  const auto config = Read("threads: 8\nstore: redis://redis\nlimits: {streams: 5}", flags);
  ASSERT_EQ(config.status(), absl::OkStatus());
  const ServerSettings settings = Applied(config->server);
  EXPECT_EQ(settings.server.threads, 3);
  EXPECT_EQ(settings.server.limits.streams, 5);
  EXPECT_FALSE(settings.store.redis);
}

TEST_F(ConfigTest, ErrorsHaveTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"threads: 1\nlisen: a:1", "runnel.yaml:2: unknown key 'lisen'; expected one of "},
      {"tls:\n  key: a\n  cert: b", ":3: unknown key 'tls.cert'; expected one of certificate, "},
      {"models:\n  - path: a\n    shap: {}", ":3: unknown key 'shap'"},
      {"\n\nthreads: many", ":3: threads: expected a whole number"},
      {"threads:\n\n\nlisten: a:1", ":1: threads: expected N, but got nothing"},
      {"threads: [1, 2]", ":1: threads: expected N, but got a list"},
      {"threads: 1\nthreads: 2", ":2: 'threads' is given twice"},
      {"drain_timeout: 20", ":1: drain_timeout: expected a time with its unit"},
      {"token_file: ''", ":1: token_file: expected a path"},
      {"log: json", ":1: log: expected 'key: value' lines"},
      {"models:\n  - path: a\n    shape:\n      x: [1, 0]", ":4: shape: expected NAME=SIZES"},
      {"models:\n  - path: a\n    frame: {x: '2:3'}", ":3: frame: expected NAME=WINDOW:HOP"},
      {"models:\n  - path: a\n    set: {sr: 16k}", ":3: set: expected NAME=VALUE"},
      {"models:\n  - state: none", ":2: a model needs a path or a name"},
      {"threads: 1\n---\nthreads: 2", ":3: expected one YAML document"},
      {"threads: 1\nmodels: [a", "runnel.yaml:2: not valid YAML"},
      {"models:\n\t- a", "the file has tabs"},
      {"models: " + std::string(100'000, '['), "runnel.yaml:1: "},
      {std::string(2 << 20, '#'), "under 1 MiB"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(Read(text).status().ToString(), HasSubstr(message));
  }
}

TEST_F(ConfigTest, ReadsFilesAsEditorsSaveThem) {
  using namespace std::string_literals;
  for (const std::string& text :
       {"\xEF\xBB\xBFthreads: 3\r\n"s, "---\n# Title\nlog:\nthreads: '3'  \n...\n"s,
        "log:\rthreads: 3\r"s, "\xFF\xFEt\0h\0r\0e\0a\0d\0s\0:\0 \0\x33\0"s}) {
    const auto config = Read(text);
    ASSERT_EQ(config.status(), absl::OkStatus());
    EXPECT_EQ(Applied(config->server).server.threads, 3);
  }
}

TEST(ExampleConfig, ShowsEveryKeyAndTheTrueDefaults) {
  const auto config = ReadConfigFile(EXAMPLE_CONFIG);
  ASSERT_EQ(config.status(), absl::OkStatus());
  const ServerSettings shown = Applied(config->server);
  const ServerSettings defaults;
  const auto values = [](const ServerSettings& all) {
    return std::tie(all.server.listen, all.server.limits, all.server.drain_timeout,
                    all.server.keepalive, all.metrics_listen, all.reload_interval, all.model_limits,
                    all.store.expiry, all.store.timeout, all.log.format, all.log.level);
  };
  EXPECT_TRUE(values(shown) == values(defaults));

  const std::string text = FileContents(EXAMPLE_CONFIG);
  const auto expect_key = [&](const auto& setting) {
    EXPECT_THAT(text, HasSubstr(setting.key.substr(setting.key.find('.') + 1) + ": "));
  };
  std::ranges::for_each(ServerSettingTable(), expect_key);
  std::ranges::for_each(ModelSettingTable(), expect_key);
}

TEST(Values, ReadsSizes) {
  const std::vector<std::pair<std::string, int64_t>> cases = {
      {"65536", 65536}, {"16MiB", 16 << 20}, {"1.5 Ki", 1536}, {"2kB", 2000}, {"MiB", 0},
      {"0", 0},         {"-1", 0},           {"nan", 0},       {"3GiB", 0},   {"1,5M", 0}};
  for (const auto& [text, expected] : cases) {
    int64_t bytes = 0;
    EXPECT_EQ(ParseBytes(text, INT32_MAX, bytes).ok(), expected != 0) << text;
    EXPECT_EQ(bytes, expected) << text;
  }
}

TEST(Values, ReadsTimes) {
  const std::vector<std::pair<std::string, std::chrono::milliseconds>> cases = {
      {"1h30m", 90min}, {"20 s", 20s}, {"100us", 1ms}, {"0", 0ms}, {"-1s", -1ms}, {"inf", -1ms}};
  for (const auto& [text, expected] : cases) {
    std::chrono::milliseconds time = -1ms;
    EXPECT_EQ(ParseDuration(text, 0ms, time).ok(), expected != -1ms) << text;
    EXPECT_EQ(time, expected) << text;
  }
}

TEST(Values, ReadsAddresses) {
  std::string address;
  for (const char* good : {"localhost:0", "0.0.0.0:8001", "[::1]:65535"}) {
    EXPECT_TRUE(ParseAddress(good, address).ok()) << good;
  }
  for (const char* bad : {"8001", ":8001", "host:", "host:65536", "::1:80", "http://host:80"}) {
    EXPECT_FALSE(ParseAddress(bad, address).ok()) << bad;
  }
}

TEST(Values, ReadsExpiriesInDaysOrNever) {
  using namespace std::chrono_literals;
  std::chrono::milliseconds expiry = 1ms;
  for (const auto& [text, expected] : {std::pair{"90d", 90 * 24h},
                                       {"1 Day", 24h},
                                       {"30", 720h},
                                       {"Never", 0h},
                                       {"365 days", 8760h},
                                       {"12h", 12h}}) {
    EXPECT_TRUE(ParseExpiry(text, expiry).ok()) << text;
    EXPECT_EQ(expiry, expected) << text;
  }
  for (const char* bad : {"", "0", "0d", "-1d", "1.5d", "d", "1dx", "99999d"}) {
    EXPECT_FALSE(ParseExpiry(bad, expiry).ok()) << bad;
  }
}

TEST(Values, ReadsRedisAddresses) {
  const auto parts = [](const std::string& url) {
    const RedisAddress address = ParseRedisUrl(url).value();
    return std::tuple(address.host, address.port, address.database, address.user, address.password);
  };
  using testing::FieldsAre;
  EXPECT_THAT(parts("redis://cache"), FieldsAre("cache", 6379, 0, "", ""));
  EXPECT_THAT(parts("redis://word@cache:1/"), FieldsAre("cache", 1, 0, "", "word"));
  EXPECT_THAT(parts("redis://app:a%40b+:c@[::1]:7/2"), FieldsAre("::1", 7, 2, "app", "a@b+:c"));
  EXPECT_THAT(parts("REDIS://10.0.0.1.example:5"), FieldsAre("10.0.0.1.example", 5, 0, "", ""));
  EXPECT_FALSE(ParseRedisUrl("redis://cache")->tls);
  EXPECT_TRUE(ParseRedisUrl("rediss://cache")->tls);
  for (const char* bad : {"s3cret:6379", "redis://:s3cret@", "redis://:s3cret@a:b", "redis://a/x",
                          "http://:s3cret@cache", "redis://a:99999", "redis://:s3cret%@a",
                          "redis://:s3cret#@cache"}) {
    const absl::Status status = ParseRedisUrl(bad).status();
    EXPECT_FALSE(status.ok()) << bad;
    EXPECT_THAT(status.ToString(), testing::Not(HasSubstr("s3cret")));
  }
}

}  // namespace
}  // namespace runnel
