#include "server/web/message_json.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <string>

#include "formats/json.h"

namespace runnel {
namespace {

using google::protobuf::FieldDescriptor;
using Proto = google::protobuf::Message;

Json JsonOf(const Proto& message);

// `at` is negative for a field that is not repeated.
Json ValueOf(const Proto& message, const FieldDescriptor* field, int at) {
  const google::protobuf::Reflection& of = *message.GetReflection();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return JsonOf(at < 0 ? of.GetMessage(message, field)
                           : of.GetRepeatedMessage(message, field, at));
    case FieldDescriptor::CPPTYPE_STRING:
      return at < 0 ? of.GetString(message, field) : of.GetRepeatedString(message, field, at);
    case FieldDescriptor::CPPTYPE_INT64:
      return at < 0 ? of.GetInt64(message, field) : of.GetRepeatedInt64(message, field, at);
    // No description repeats any of these, or has any other type.
    case FieldDescriptor::CPPTYPE_ENUM:
      return std::string(of.GetEnum(message, field)->name());
    case FieldDescriptor::CPPTYPE_BOOL:
      return of.GetBool(message, field);
    case FieldDescriptor::CPPTYPE_INT32:
      return of.GetInt32(message, field);
    case FieldDescriptor::CPPTYPE_UINT32:
      return of.GetUInt32(message, field);
    default:
      return of.GetUInt64(message, field);
  }
}

Json JsonOf(const Proto& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  Json object = Json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    const std::string name(field->name());
    if (field->is_repeated()) {
      Json& list = object[name] = Json::array();
      for (int at = 0; at < reflection.FieldSize(message, field); ++at) {
        list.push_back(ValueOf(message, field, at));
      }
    } else if (!field->has_presence() || reflection.HasField(message, field)) {
      object[name] = ValueOf(message, field, -1);
    }
  }
  return object;
}

}  // namespace

HttpResponse MessageResponse(const google::protobuf::Message& message) {
  return {.body = JsonText(JsonOf(message)) + "\n"};
}

}  // namespace runnel
