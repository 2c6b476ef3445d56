# Usage: cmake -DSTEM=PATH -P EmbedComments.cmake
#
# Turns PATH.descriptors into PATH.comments.cc, since the code that protoc generates drops the comments.

file(READ "${STEM}.descriptors" bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(WRITE "${STEM}.comments.cc" "#include \"sconce/config/proto_comments.h\"
static const unsigned char kBytes[] = {${bytes}};
[[maybe_unused]] static const bool kRegistered =
    sconce::RegisterProtoComments({reinterpret_cast<const char*>(kBytes), sizeof(kBytes)});
")
