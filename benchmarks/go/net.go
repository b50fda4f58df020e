// The workloads of suites/net.
package main

import (
	"bytes"
	"encoding/json"
	"log"
	"net"
	"os"
	"os/exec"
	"strconv"
)

const readSize = 4096

func init() {
	workloads["echo_100"] = func(size int) reading { return serveLoad(size, "busy") }
	workloads["echo_5000"] = workloads["echo_100"]
	workloads["idle_connections"] = func(size int) reading { return serveLoad(size, "idle") }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func echo(conn net.Conn) {
	defer conn.Close()
	data := make([]byte, readSize)
	for {
		count, err := conn.Read(data)
		if err != nil {
			return
		}
		if _, err := conn.Write(data[:count]); err != nil {
			return
		}
	}
}

func accept(listener net.Listener) net.Conn {
	conn, err := listener.Accept()
	check(err)
	return conn
}

// serveLoad follows the steps that suites/net/load.py describes.
func serveLoad(connections int, mode string) (result reading) {
	before := residentBytes()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer listener.Close()

	var output bytes.Buffer
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	generator := exec.Command("go", "run", "-buildvcs=false", "./load", port, strconv.Itoa(connections), mode)
	generator.Dir, generator.Env = "benchmarks/go", append(os.Environ(), "CGO_ENABLED=0")
	generator.Stdout, generator.Stderr = &output, os.Stderr
	check(generator.Start())

	for range connections {
		go echo(accept(listener))
	}
	last := accept(listener)
	gained := residentBytes() - before
	last.Close()
	check(generator.Wait())
	check(json.Unmarshal(output.Bytes(), &result))
	result["bytes"] = float64(gained) / float64(connections)
	return result
}
