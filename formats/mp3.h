// MPEG audio, through libmpg123. libsndfile stops where it guessed that a file would end, which is
// too soon for a variable rate with no length header, and for files that were joined.
#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "formats/audio.h"
#include "formats/byte_source.h"

namespace runnel {

absl::StatusOr<AudioReader> OpenMp3(const std::shared_ptr<ByteSource>& source);

}  // namespace runnel
