#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <runhook/io/object_store.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.hpp"

/// An object store in memory, which counts its requests.
struct MemoryObjectStore final : runhook::ObjectStore {
  std::string get_name() const override { return "memory:bucket/run"; }

  std::vector<runhook::ObjectInfo> list_objects() override {
    begin_request("list", "");
    std::vector<runhook::ObjectInfo> listing;
    listing.reserve(objects.size());
    for (const auto& [key, bytes] : objects) listing.push_back({key, bytes.size()});
    return listing;
  }

  std::string get_object(std::string_view key, std::uint64_t offset, std::uint64_t size) override {
    begin_request("get", key);
    const auto found = objects.find(key);
    return found == objects.end() || offset > found->second.size()
               ? ""
               : found->second.substr(offset, size);
  }

  void put_object(std::string_view key, std::string_view bytes) override {
    begin_request("put", key);
    uploaded_size += bytes.size();
    objects[std::string(key)] = bytes;
  }

  void download_object(std::string_view key, const std::filesystem::path& destination) override {
    write_file(destination, get_object(key, 0, UINT64_MAX));
  }

  void upload_object(std::string_view key, const std::filesystem::path& source) override {
    put_object(key, read_file(source));
  }

  void move_object(std::string_view source_key, std::string_view destination_key) override {
    put_object(destination_key, objects.at(std::string(source_key)));
    remove_object(source_key);
  }

  void remove_object(std::string_view key) override {
    begin_request("remove", key);
    objects.erase(std::string(key));
  }

  /// A plain copy of the prefix.
  void copy_to_directory(const std::filesystem::path& directory) const {
    for (const auto& [key, bytes] : objects) {
      std::filesystem::create_directories((directory / key).parent_path());
      write_file(directory / key, bytes);
    }
  }

  void begin_request(std::string_view method, std::string_view key) {
    ++request_count;
    if (interceptor) interceptor(method, key);
  }

  std::map<std::string, std::string, std::less<>> objects;
  /// Called before each request, which it can fail by throwing.
  std::function<void(std::string_view method, std::string_view key)> interceptor;
  std::size_t request_count = 0;
  std::size_t uploaded_size = 0;
};
