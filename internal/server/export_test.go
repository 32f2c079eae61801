package server

// Held returns the sum of all claims.
func (s *Server) Held() int64 { return s.held.Load() }
