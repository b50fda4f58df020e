// The load generator for suites/net: load PORT CONNECTIONS busy|idle.
//
// It connects to an echo server on loopback and has one message echoed on each connection. If busy, it then keeps one
// message in flight on each for a while. Last it opens one more connection, to say that it has finished, waits for
// the server to close that, and prints a reading as JSON.
//
// It uses epoll directly, on one thread, because package net would add a failed read to every request.
package main

import (
	"encoding/binary"
	"encoding/json"
	"log"
	"os"
	"strconv"
	"syscall"
	"time"

	"benchmarks/latency"
)

const (
	messageSize  = 64
	warmUp       = 300 * time.Millisecond
	window       = 1500 * time.Millisecond
	mostRequests = 2_000_000
	timeLimit    = 25 * time.Second // less than a job's own, so that this process never outlives it for long
)

type connection struct {
	descriptor     int
	request, reply [messageSize]byte
	received       int
	sent           time.Time
}

var serialNumber uint64

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func connect(port int) *connection {
	descriptor := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0))
	// Closing resets the connection, so that thousands of ports are not left in TIME_WAIT for the next job.
	check(syscall.SetsockoptLinger(descriptor, syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{Onoff: 1}))
	check(syscall.Connect(descriptor, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}))
	return &connection{descriptor: descriptor}
}

// send writes a message unlike any other. The socket's buffer is empty, so all of it fits.
func (c *connection) send() {
	serialNumber++
	binary.LittleEndian.PutUint64(c.request[:], serialNumber)
	c.received, c.sent = 0, time.Now()
	must(syscall.Write(c.descriptor, c.request[:]))
}

// receive reads once, and reports whether the reply is now whole.
func (c *connection) receive() bool {
	count := must(syscall.Read(c.descriptor, c.reply[c.received:]))
	if count == 0 {
		log.Fatal("the server closed a connection")
	}
	c.received += count
	if c.received == messageSize && c.reply != c.request {
		log.Fatal("a reply differs from its request")
	}
	return c.received == messageSize
}

func watch(connections []*connection) (poller int) {
	poller = must(syscall.EpollCreate1(0))
	for index, c := range connections {
		event := syscall.EpollEvent{Events: syscall.EPOLLIN, Fd: int32(index)}
		check(syscall.EpollCtl(poller, syscall.EPOLL_CTL_ADD, c.descriptor, &event))
	}
	return poller
}

// keepBusy sends for the duration, then collects what is in flight, so that a starved connection shows in the delays.
func keepBusy(poller int, connections []*connection, duration time.Duration) []time.Duration {
	delays := make([]time.Duration, 0, mostRequests+len(connections))
	events := make([]syscall.EpollEvent, 256)
	deadline := time.Now().Add(duration)
	for _, c := range connections {
		c.send()
	}
	for inFlight := len(connections); inFlight > 0; {
		count, err := syscall.EpollWait(poller, events, -1)
		if err == syscall.EINTR {
			continue
		}
		check(err)
		for _, event := range events[:count] {
			c := connections[event.Fd]
			if !c.receive() {
				continue
			}
			now := time.Now()
			delays = append(delays, now.Sub(c.sent))
			if now.Before(deadline) && len(delays) < mostRequests {
				c.send()
			} else {
				inFlight--
			}
		}
	}
	return delays
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func measure(connections []*connection, reading map[string]float64) {
	poller := watch(connections)
	keepBusy(poller, connections, warmUp)
	started, used := time.Now(), cpuTime()
	delays := keepBusy(poller, connections, window)
	elapsed := float64(time.Since(started))
	reading["load_percent"] = 100 * float64(cpuTime()-used) / elapsed
	reading["request_ns"] = elapsed / float64(len(delays))
	reading["slow_ms"] = latency.SlowMs(delays)
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("load generator: ")
	if len(os.Args) != 4 {
		log.Fatal("usage: load PORT CONNECTIONS busy|idle")
	}
	time.AfterFunc(timeLimit, func() { log.Fatalf("still running after %v", timeLimit) })
	port := must(strconv.Atoi(os.Args[1]))

	// One at a time, so that no server's backlog overflows.
	connections := make([]*connection, must(strconv.Atoi(os.Args[2])))
	for index := range connections {
		c := connect(port)
		for c.send(); !c.receive(); {
		}
		connections[index] = c
	}
	reading := map[string]float64{"checksum": float64(len(connections))}
	if os.Args[3] == "busy" {
		measure(connections, reading)
	}
	last := connect(port)
	must(syscall.Read(last.descriptor, last.reply[:]))
	check(json.NewEncoder(os.Stdout).Encode(reading))
}
