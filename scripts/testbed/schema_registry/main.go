// Serves franz-go's fake of Confluent's schema registry, and makes it outlast a restart.
package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"flag"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"

	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// A request that may have changed the registry. The same ones in the same order give the same ids.
type change struct {
	Method, URI string
	Header      http.Header
	Body        []byte
}

func main() {
	address := flag.String("address", "", "host:port")
	login := flag.String("login", "", "the user:password that every request must have")
	secure := flag.Bool("tls", false, "serve TLS with server.crt and server.key")
	flag.Parse()

	var options []srfake.Option
	if *login != "" {
		encoded := base64.StdEncoding.EncodeToString([]byte(*login))
		options = append(options, srfake.WithAuth("Basic "+encoded))
	}
	registry := srfake.NewRegistry(options...).Handler()
	journal, err := os.OpenFile("journal", os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	replay(journal, registry)
	handler := recording(journal, registry)
	if *secure {
		log.Fatal(http.ListenAndServeTLS(*address, "server.crt", "server.key", handler))
	}
	log.Fatal(http.ListenAndServe(*address, handler))
}

func replay(journal io.Reader, registry http.Handler) {
	for changes := json.NewDecoder(journal); changes.More(); {
		var next change
		if err := changes.Decode(&next); err != nil {
			log.Fatal(err)
		}
		request := httptest.NewRequest(next.Method, next.URI, bytes.NewReader(next.Body))
		request.Header = next.Header
		registry.ServeHTTP(httptest.NewRecorder(), request)
	}
}

func recording(journal io.Writer, registry http.Handler) http.HandlerFunc {
	var turn sync.Mutex
	return func(response http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
		turn.Lock()
		defer turn.Unlock()
		log.Println("request:", request.Method, request.RequestURI)
		if request.Method != http.MethodGet {
			made := change{request.Method, request.RequestURI, request.Header, body}
			if err := json.NewEncoder(journal).Encode(made); err != nil {
				log.Fatal(err)
			}
		}
		registry.ServeHTTP(response, request)
	}
}
