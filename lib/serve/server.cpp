#include "serve/server.hpp"

#include "base/limits.hpp"
#include "base/option_checks.hpp"
#include "serve/server_core.hpp"

namespace cudaipc {
namespace {

// Frames are decoded where they are shared, so each of the two options settles the other.
ServerOptions checked(ServerOptions options) {
  check_range("perms", options.perms, 0, 0777);
  check_range("max-clients", options.max_clients, 1, limits::kClients);
  VideoOptions& video = options.video;
  const bool names_host = video.device == CUDAIPC_HOST;
  const bool names_gpu = video.device >= 0 || video.context != nullptr;
  if (options.transport && (options.transport == Transport::Host ? names_gpu : names_host)) {
    throw Error(Errc::InvalidArgument,
                std::string("ipc-mode=") + name_of(*options.transport) +
                    " cannot share the memory of that device. Leave out one of the two options.");
  }
  if (names_host) options.transport = Transport::Host;
  if (options.transport == Transport::Host) video.device = CUDAIPC_HOST;
  return options;
}

}  // namespace

Server::Server(ServerOptions options)
    : core_(std::make_shared<ServerCore>(checked(std::move(options)))) {
  core_->start();
}

Server::~Server() {
  if (!core_.inherited()) core_.unchecked().close();
}

bool Server::wait_until_listening(Deadline deadline) {
  return core_->wait_for(ServerCore::Stage::Listening, deadline);
}

bool Server::wait_until_complete(Deadline deadline) {
  return core_->wait_for(ServerCore::Stage::Complete, deadline);
}

ServerStatus Server::status() const {
  return core_->status();
}

Warnings& Server::warnings() const {
  return core_->warnings();
}

}  // namespace cudaipc
