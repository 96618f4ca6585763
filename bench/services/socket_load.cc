// Real-time streams with a WebSocket each, on loopback. Reports as `runnel load --json` does.
//
//   bench_socket_load PORT TARGET CHUNK_FILE STREAMS RATE WARMUP_SECONDS SECONDS
#include <algorithm>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/websocket.hpp>
#include <chrono>
#include <deque>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

namespace {

namespace asio = boost::asio;
using Time = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Error = boost::system::error_code;

struct Tally {
  Time::time_point counts_from;
  int64_t sent = 0;
  int64_t answered = 0;
  // From the time that each chunk was due.
  std::vector<double> milliseconds;
};

class Socket {
 public:
  Socket(asio::io_context& loop, uint16_t port, const std::string& target, Tally& tally)
      : stream_(loop), tally_(tally) {
    stream_.next_layer().connect({asio::ip::address_v4::loopback(), port});
    stream_.next_layer().set_option(asio::ip::tcp::no_delay(true));
    stream_.secure_prng(false);
    stream_.binary(true);
    stream_.handshake("127.0.0.1", target);
    Read();
  }

  void Send(const std::string& chunk, Time::time_point due) {
    due_.push_back(due);
    ++tally_.sent;
    if (++unwritten_ == 1) Write(chunk);
  }

 private:
  void Write(const std::string& chunk) {
    stream_.async_write(asio::buffer(chunk), [this, &chunk](const Error& error, size_t) {
      if (error) throw boost::system::system_error(error);
      if (--unwritten_ > 0) Write(chunk);
    });
  }

  void Read() {
    stream_.async_read(received_, [this](const Error& error, size_t size) {
      if (error) throw boost::system::system_error(error);
      const std::string_view text(static_cast<const char*>(received_.data().data()), size);
      if (text.starts_with(R"({"error")")) throw std::runtime_error(std::string(text));
      if (text.starts_with(R"({"sequence")")) Answered();
      received_.clear();
      Read();
    });
  }

  void Answered() {
    ++tally_.answered;
    if (due_.front() >= tally_.counts_from) {
      tally_.milliseconds.push_back(1000 * Seconds(Time::now() - due_.front()).count());
    }
    due_.pop_front();
  }

  boost::beast::websocket::stream<
      asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>, false>
      stream_;
  Tally& tally_;
  boost::beast::flat_buffer received_;
  std::deque<Time::time_point> due_;
  int unwritten_ = 0;
};

void Drive(const std::vector<std::string>& arguments) {
  std::ifstream file(arguments.at(2), std::ios::binary);
  const std::string chunk(std::istreambuf_iterator<char>(file), {});
  const int streams = std::stoi(arguments.at(3));
  const Seconds between(1 / (std::stod(arguments.at(4)) * streams));
  const Seconds warmup(std::stod(arguments.at(5)));
  const auto chunks =
      static_cast<int64_t>((warmup + Seconds(std::stod(arguments.at(6)))) / between);

  asio::io_context loop(1);
  Tally tally;
  std::deque<Socket> sockets;
  while (std::ssize(sockets) < streams) {
    sockets.emplace_back(loop, std::stoi(arguments.at(0)), arguments.at(1), tally);
  }
  const auto after = [start = Time::now()](Seconds time) {
    return start + std::chrono::duration_cast<Time::duration>(time);
  };
  tally.counts_from = after(warmup);
  // The streams are spread evenly over the period. It spins, since it has a core to itself.
  while (tally.answered < chunks) {
    const Time::time_point now = Time::now();
    while (tally.sent < chunks && after(tally.sent * between) <= now) {
      sockets[tally.sent % streams].Send(chunk, after(tally.sent * between));
    }
    loop.poll_one();
  }
  std::ranges::sort(tally.milliseconds);
  const auto quantile = [&](size_t percent) {
    return tally.milliseconds.at(tally.milliseconds.size() * percent / 100);
  };
  std::cout << R"({"chunks_in_all":)" << chunks << R"(,"unsent":0,"latency_ms":{"p50":)"
            << quantile(50) << R"(,"p99":)" << quantile(99) << "}}\n";
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Drive({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
