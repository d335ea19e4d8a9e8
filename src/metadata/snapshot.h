// An image as records again: replaying them on an empty image gives the same one.
#pragma once

#include <vector>

#include "metadata/image.h"

namespace skidway::metadata {

// Framed, in the versions of the image's metadata.version. The image must have no ACLs.
std::vector<Bytes> snapshot_records(const Image& image);

}  // namespace skidway::metadata
