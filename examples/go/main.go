// Uses toolsift over gRPC:
//
//	go run . select "Will it rain in Oslo?"
//	go run . chat "What is 12 times 34?"
//	go run . serve
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	pb "example.com/toolsift/gen/toolsift/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/local"
)

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "select":
		selectTool(pb.NewSelectorServiceClient(connect("SELECTOR", "127.0.0.1:50051")), args[1])
	case len(args) == 2 && args[0] == "chat":
		chat(pb.NewGatewayServiceClient(connect("GATEWAY", "127.0.0.1:50052")), args[1])
	case len(args) == 1 && args[0] == "serve":
		serve(pb.NewGatewayServiceClient(connect("GATEWAY", "127.0.0.1:50052")))
	default:
		log.Fatal("usage: select REQUEST | chat REQUEST | serve")
	}
}

// selectTool asks the selector which of this program's tools a request needs.
func selectTool(selector pb.SelectorServiceClient, query string) {
	tools := []*pb.Tool{
		{Name: "get_forecast", Description: "Get the weather forecast for a city."},
		{Name: "book_table", Description: "Reserve a table at a restaurant."},
		{Name: "track_parcel", Description: "Find out where a parcel is."},
	}
	answer, err := selector.SelectTool(context.Background(), &pb.SelectToolRequest{Query: query, Tools: tools})
	check(err)
	tool := answer.Tool
	if tool == "" {
		tool = "not available"
	}
	fmt.Printf("%s %.2f\n", tool, answer.Probability)
}

// chat streams an answer from the gateway.
func chat(gateway pb.GatewayServiceClient, request string) {
	stream, err := gateway.StreamChat(context.Background(), &pb.StreamChatRequest{
		Model:    os.Getenv("MODEL"),
		Messages: []*pb.Message{{Role: "user", Content: request}},
	})
	check(err)
	for reply, err := stream.Recv(); err != io.EOF; reply, err = stream.Recv() {
		check(err)
		switch event := reply.Event.(type) {
		case *pb.StreamChatResponse_Selection:
			fmt.Println("offered:", strings.Join(event.Selection.Offered, ", "))
		case *pb.StreamChatResponse_Call:
			fmt.Println("call:", event.Call.Name, event.Call.ArgumentsJson)
		case *pb.StreamChatResponse_Result:
			fmt.Println("result:", event.Result.Content)
		case *pb.StreamChatResponse_Text:
			fmt.Print(event.Text)
		}
	}
	fmt.Println()
}

// serve offers a tool through the gateway for as long as it runs.
func serve(gateway pb.GatewayServiceClient) {
	tool := &pb.Tool{
		Name:           "count_words",
		Description:    "Count the words in a text.",
		ParametersJson: `{"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}`,
	}
	stream, err := gateway.ServeTools(context.Background())
	check(err)
	declaration := &pb.Declaration{Source: "words", Tools: []*pb.Tool{tool}, ReadOnly: []string{tool.Name}}
	check(stream.Send(&pb.ServeToolsRequest{Message: &pb.ServeToolsRequest_Declaration{Declaration: declaration}}))
	for message, err := stream.Recv(); err != io.EOF; message, err = stream.Recv() {
		check(err)
		if message.GetAcceptance() != nil {
			fmt.Println("serving", tool.Name)
		}
		if call := message.GetCall(); call != nil {
			var arguments struct{ Text string }
			check(json.Unmarshal([]byte(call.ArgumentsJson), &arguments))
			result := &pb.BackendResult{CallId: call.CallId, Content: fmt.Sprint(len(strings.Fields(arguments.Text)))}
			check(stream.Send(&pb.ServeToolsRequest{Message: &pb.ServeToolsRequest_Result{Result: result}}))
		}
	}
}

// connect reaches the address in an environment variable. Local credentials are plaintext, and only for loopback.
func connect(variable, fallback string) *grpc.ClientConn {
	target, found := os.LookupEnv(variable)
	if !found {
		target = fallback
	}
	// NewClient would need grpc-go 1.63, which Debian 12 lacks.
	connection, err := grpc.Dial(target, grpc.WithTransportCredentials(local.NewCredentials()))
	check(err)
	return connection
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
