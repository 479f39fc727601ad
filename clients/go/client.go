// Package client calls the recsys sidecar. Requests and responses are those of package recsysv1.
package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"recsys/client/recsysv1"
)

const (
	defaultTimeout = 10 * time.Second
	reloadTimeout  = 5 * time.Minute
)

// Retries cover reads, and writes that carry idempotency keys. Reload is neither.
const serviceConfig = `{"methodConfig": [{
	"name": [
		{"service": "recsys_api.v1.MatchingService"},
		{"service": "recsys_api.v1.ReplacementService"},
		{"service": "recsys_api.v1.SelectionService"},
		{"service": "recsys_api.v1.CatalogService"},
		{"service": "recsys_api.v1.FeedbackService"},
		{"service": "recsys_api.v1.AdminService", "method": "GetStatus"},
		{"service": "recsys_api.v1.AdminService", "method": "ListPlugins"}
	],
	"retryPolicy": {
		"maxAttempts": 4,
		"initialBackoff": "0.05s",
		"maxBackoff": "1s",
		"backoffMultiplier": 3,
		"retryableStatusCodes": ["UNAVAILABLE"]
	}
}]}`

var thisHost = regexp.MustCompile(`^(unix:.+|(localhost|127(\.\d+){3}|\[::1\]):\d+)$`)

// TLS names PEM files. Without CA the system's roots apply. Cert and Key identify the client.
type TLS struct {
	CA, Cert, Key string
}

// Options configures a Client. The zero value suits a unix socket.
type Options struct {
	TLS   *TLS
	Token string
	// Timeout is the deadline of a unary call whose context has none. Zero means 10 seconds.
	Timeout time.Duration
}

// Client has the methods of every service. Goroutines may share it.
type Client struct {
	recsysv1.MatchingServiceClient
	recsysv1.ReplacementServiceClient
	recsysv1.SelectionServiceClient
	recsysv1.CatalogServiceClient
	recsysv1.FeedbackServiceClient
	recsysv1.AdminServiceClient
	conn *grpc.ClientConn
}

// New returns a client of the sidecar at "unix:PATH" or "HOST:PORT". It does not wait to connect.
func New(address string, options Options) (*Client, error) {
	if options.Token != "" && options.TLS == nil && !thisHost.MatchString(address) {
		return nil, fmt.Errorf("a token for %s needs TLS: it would cross the network bare", address)
	}
	transport, err := options.TLS.dialOption()
	if err != nil {
		return nil, err
	}
	if options.Timeout == 0 {
		options.Timeout = defaultTimeout
	}
	conn, err := grpc.Dial(
		address,
		transport,
		// A token read from a file ends in a newline, which no header may hold.
		grpc.WithPerRPCCredentials(bearer(strings.TrimSpace(options.Token))),
		grpc.WithChainUnaryInterceptor(inChunks, withDeadline(options.Timeout)),
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithDefaultCallOptions(
			// An explained batch can be far larger than the request for it.
			grpc.MaxCallRecvMsgSize(math.MaxInt32),
			// gRPC retries only what it has buffered, by default far less than a full chunk.
			grpc.MaxRetryRPCBufferSize(8<<20),
		),
		// gRPC would wait up to two minutes before it noticed a restarted sidecar.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second,
			},
			MinConnectTimeout: 20 * time.Second,
		}),
		// A proxy named in the environment must not see calls meant for this host.
		grpc.WithNoProxy(),
	)
	if err != nil {
		return nil, err
	}
	return &Client{
		recsysv1.NewMatchingServiceClient(conn),
		recsysv1.NewReplacementServiceClient(conn),
		recsysv1.NewSelectionServiceClient(conn),
		recsysv1.NewCatalogServiceClient(conn),
		recsysv1.NewFeedbackServiceClient(conn),
		recsysv1.NewAdminServiceClient(conn),
		conn,
	}, nil
}

// Close ends the connection and any calls on it.
func (c *Client) Close() error {
	return c.conn.Close()
}

// WithRequestID has the sidecar write id to its log with each call made in the returned context.
func WithRequestID(ctx context.Context, id string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "x-request-id", id)
}

func (t *TLS) dialOption() (grpc.DialOption, error) {
	if t == nil {
		return grpc.WithInsecure(), nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		pem, err := os.ReadFile(t.CA)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", t.CA)
		}
	}
	if (t.Cert == "") != (t.Key == "") {
		return nil, errors.New("a client certificate needs both cert and key")
	}
	if t.Cert != "" {
		pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return grpc.WithTransportCredentials(credentials.NewTLS(config)), nil
}

type bearer string

func (token bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if token == "" {
		return nil, nil
	}
	return map[string]string{"authorization": "Bearer " + string(token)}, nil
}

// RequireTransportSecurity is false because New has checked the address.
func (bearer) RequireTransportSecurity() bool {
	return false
}

func withDeadline(timeout time.Duration) grpc.UnaryClientInterceptor {
	return func(
		ctx context.Context, method string, request, response interface{},
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		if _, given := ctx.Deadline(); !given {
			limit := timeout
			if _, reload := request.(*recsysv1.ReloadRequest); reload && limit < reloadTimeout {
				limit = reloadTimeout
			}
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, limit)
			defer cancel()
		}
		return invoke(ctx, method, request, response, conn, options...)
	}
}
