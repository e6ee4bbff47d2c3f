// The Go side of the benchmarks: client-go and controller-runtime, set up as an expert would.
//
// Usage: go-peer LIBRARY WORK COUNT. It prints its figures as one JSON object, and fails if the
// work came out wrong. The only cluster it uses is the one in the file that KUBECONFIG names.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

type figures map[string]float64

func main() {
	result, err := run(os.Args[1:])
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(result)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(args []string) (figures, error) {
	if len(args) != 3 {
		return nil, errors.New("usage: go-peer LIBRARY WORK COUNT")
	}
	library, work := args[0], args[1]
	count, err := strconv.Atoi(args[2])
	if err != nil {
		return nil, err
	}
	switch work {
	case "queue-cycle":
		return queueCycle(newQueue(library), count)
	case "queue-contended":
		return queueContended(newQueue(library), count)
	case "queue-bytes":
		return queueBytes(newQueue(library), count)
	case "cache-pods", "cache-metadata", "cache-mix":
		return cacheCosts(work, count)
	case "controller":
		return nil, runController(count)
	}
	return nil, fmt.Errorf("unknown work %q", work)
}

func restConfig() (*rest.Config, error) {
	kubeconfig, err := os.ReadFile(os.Getenv("KUBECONFIG"))
	if err != nil {
		return nil, fmt.Errorf("cannot read KUBECONFIG: %w", err)
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	// On loopback, gzip only costs time.
	config.DisableCompression = true
	return config, nil
}
