// What each record does to an image. Brokers and the controller change theirs in no other way.
#pragma once

#include "metadata/image.h"
#include "metadata/records.h"

namespace skidway::metadata {

// Adds what changed to `delta`. Fails, and changes nothing, if the record contradicts the image. The image's
// offset and the markers of transactions are the caller's business.
Result<> replay(const Record& record, Image& image, Delta& delta);

}  // namespace skidway::metadata
