#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cudaipc.h"

// The subcommands. Each returns the exit status, or throws. Their options are plain values, which
// main.cpp fills from the arguments.
namespace cudaipc::command {

struct DoctorOptions {
  bool json = false;
};
int doctor(const DoctorOptions& options);

struct StatOptions {
  std::vector<std::string> addresses;  // Several only with `prometheus`.
  bool watch = false;
  bool json = false;
  bool prometheus = false;
  double interval_s = 1;
};
int stat(const StatOptions& options);

struct ListOptions {
  std::vector<std::string> folders;
  bool watch = false;
  bool json = false;
  double timeout_s = 1;
};
int list(const ListOptions& options);

struct CatOptions {
  std::string address;
  std::string delivery = "latest";
  double last_s = 0;  // 0 = follow the live stream.
  double timeout_s = 5;
};
int cat(const CatOptions& options);

struct FeedOptions {
  std::string address;
  std::string ipc_mode = "auto";
  std::string colorimetry;  // Empty = what the header implies.
  unsigned perms = 0600;
  int32_t history = 0;
  int32_t clients = 0;
  bool sync = true;
};
int feed(const FeedOptions& options);

struct SnapshotOptions {
  std::string address;
  std::string path;
  double timeout_s = 5;
};
int snapshot(const SnapshotOptions& options);

struct ServeOptions {
  std::string path;
  std::string address;
  std::string format = "RGB";
  std::string ipc_mode = "auto";
  uint64_t memory_budget = 0;  // 0 = half of the memory.
  unsigned perms = 0600;
  int track = CUDAIPC_FIRST_TRACK;
  uint64_t max_frames = 0;  // 0 = all.
  bool on_demand = false;
  bool upright = false;
};
int serve(const ServeOptions& options);

struct ProbeOptions {
  std::string path;
  int track = CUDAIPC_DEFAULT_TRACK;
  uint64_t max_gop = 120;
  bool decoder = false;
  bool every_frame = false;
  bool json = false;
};
int probe(const ProbeOptions& options);

}  // namespace cudaipc::command
