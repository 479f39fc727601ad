// Makes the calls that tests/clients asks for: one JSON line in, one out. See its drivers.py.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"os"
	"reflect"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"recsys/client"
)

type call struct {
	Address   string
	TLS       *client.TLS
	Token     string
	Timeout   float64
	RequestID string `json:"request_id"`
	Method    string
	Requests  []json.RawMessage
}

func main() {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for input.More() {
		var c call
		check(input.Decode(&c))
		responses, err := perform(c)
		if err != nil {
			check(output.Encode(map[string]any{"code": uint32(status.Code(err)), "message": err.Error()}))
			continue
		}
		encoded := make([]json.RawMessage, len(responses))
		for i, response := range responses {
			encoded[i], err = protojson.Marshal(response)
			check(err)
		}
		check(output.Encode(map[string]any{"responses": encoded}))
	}
}

func perform(c call) ([]proto.Message, error) {
	timeout := time.Duration(c.Timeout * float64(time.Second))
	sidecar, err := client.New(c.Address, client.Options{TLS: c.TLS, Token: c.Token, Timeout: timeout})
	if err != nil {
		return nil, err
	}
	defer sidecar.Close()

	ctx := context.Background()
	if c.RequestID != "" {
		ctx = client.WithRequestID(ctx, c.RequestID)
	}
	requests := make([]proto.Message, len(c.Requests))
	for i, request := range c.Requests {
		requests[i] = newMessage(c.Method + "Request")
		check(protojson.Unmarshal(request, requests[i]))
	}
	streaming := strings.HasPrefix(c.Method, "Stream")
	arguments := []reflect.Value{reflect.ValueOf(ctx)}
	if !streaming {
		arguments = append(arguments, reflect.ValueOf(requests[0]))
	}
	results := reflect.ValueOf(sidecar).MethodByName(c.Method).Call(arguments)
	if !results[1].IsNil() {
		return nil, results[1].Interface().(error)
	}
	if streaming {
		return converse(results[0].Interface().(grpc.ClientStream), requests, c.Method+"Response")
	}
	return []proto.Message{results[0].Interface().(proto.Message)}, nil
}

func converse(stream grpc.ClientStream, requests []proto.Message, responseType string) ([]proto.Message, error) {
	var responses []proto.Message
	for _, request := range requests {
		// On io.EOF the stream has ended, and RecvMsg says why.
		if err := stream.SendMsg(request); err != nil && err != io.EOF {
			return nil, err
		}
		response := newMessage(responseType)
		if err := stream.RecvMsg(response); err != nil {
			return nil, err
		}
		responses = append(responses, response)
	}
	return responses, stream.CloseSend()
}

func newMessage(name string) proto.Message {
	found, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName("recsys_api.v1." + name))
	check(err)
	return found.New().Interface()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
