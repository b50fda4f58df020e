// The process that does one job in Go. Like worker.py, it takes the job and prints readings as JSON.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"runtime"
	"time"
)

// The exit status for a job that this machine cannot do; Unsupported in model.py has the same.
const unsupportedStatus = 3

type job struct {
	Workload            string
	Threads, Size, Runs int
	Seconds             float64
}

// A reading holds one run's checksum and metrics. Checksums stay below 2**53, so they are exact.
type reading map[string]float64

// Each suite's file adds its own.
var workloads = map[string]func(size int) reading{}

// timed adapts a workload that has no metric but its time.
func timed(workload func(size int) int) func(int) reading {
	return func(size int) reading { return reading{"checksum": float64(workload(size))} }
}

func residentBytes() int {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		log.Print("needs Linux's /proc/self/statm")
		os.Exit(unsupportedStatus)
	}
	var mapped, resident int
	if _, err := fmt.Sscan(string(statm), &mapped, &resident); err != nil {
		log.Fatal(err)
	}
	return resident * os.Getpagesize()
}

func main() {
	log.SetFlags(0)
	var job job
	if err := json.Unmarshal([]byte(os.Args[1]), &job); err != nil {
		log.Fatal(err)
	}
	workload, known := workloads[job.Workload]
	if !known {
		log.Fatalf("no workload is named %q", job.Workload)
	}
	runtime.GOMAXPROCS(job.Threads)

	var readings []reading
	for spent := 0.0; len(readings) < job.Runs || spent < job.Seconds; {
		started := time.Now()
		result := workload(job.Size)
		seconds := time.Since(started).Seconds()
		spent += seconds
		result["ns"] = seconds * 1e9 / float64(job.Size)
		result["ms"] = seconds * 1e3
		readings = append(readings, result)
	}
	if err := json.NewEncoder(os.Stdout).Encode(readings); err != nil {
		log.Fatal(err)
	}
}
