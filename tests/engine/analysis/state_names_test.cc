#include "engine/analysis/state_names.h"

#include <gtest/gtest.h>

namespace runnel {
namespace {

TEST(StateNamesTest, MatchesWhatExportersWrite) {
  const std::pair<const char*, const char*> pairs[] = {{"h", "hn"},
                                                       {"h0", "hn"},
                                                       {"c_0", "c_n"},
                                                       {"hin", "hout"},
                                                       {"h_in", "h_out"},
                                                       {"state", "stateN"},
                                                       {"state.1", "state"},
                                                       {"states", "new_states"},
                                                       {"cache_in_0", "cache_out_0"},
                                                       {"conv_cache", "conv_cache_out"},
                                                       {"recurrent_in", "recurrent_out"},
                                                       {"InputState", "OutputState"},
                                                       {"cached_len_3", "new_cached_len_3"},
                                                       {"in_state:0", "out_state:0"},
                                                       {"prev_h", "next_h"}};
  for (const auto& [input, output] : pairs) {
    EXPECT_NE(MatchStateNames(input, output), NameMatch::kNone) << input << " " << output;
  }
}

TEST(StateNamesTest, NamesThatSayNoStateAreOnlyAlike) {
  const std::pair<const char*, const char*> pairs[] = {{"wav_in", "wav_out"},
                                                       {"in_buffer", "out_buffer"},
                                                       {"ch", "ch_out"},
                                                       {"n", "n_out"},
                                                       {"r1i", "r1o"},
                                                       {"aa.1", "aa"},
                                                       {"past_key", "present_key"},
                                                       {"past_key_values.0.key", "present.0.key"}};
  for (const auto& [input, output] : pairs) {
    EXPECT_EQ(MatchStateNames(input, output), NameMatch::kAlike) << input << " " << output;
  }
}

TEST(StateNamesTest, OtherNamesAreNoMatch) {
  const std::pair<const char*, const char*> pairs[] = {{"input", "output"},
                                                       {"input_1", "output_1"},
                                                       {"h", "cn"},
                                                       {"cache_in_0", "cache_out_1"},
                                                       {"state", "state_value"},
                                                       {"h1", "hn"},
                                                       {"x", "x"},
                                                       {"r1i", "r2o"},
                                                       {"", ""}};
  for (const auto& [input, output] : pairs) {
    EXPECT_EQ(MatchStateNames(input, output), NameMatch::kNone) << input << " " << output;
  }
}

}  // namespace
}  // namespace runnel
