// A clang-tidy plugin that hides the declarations of system headers from the
// checks. clang-tidy reports nothing there, yet the first check that asks for a
// node's parent makes it load and index the whole precompiled header, which is
// most of its time on a file that uses LibTorch. lint.sh builds this file.

#include <memory>
#include <string>
#include <vector>

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Frontend/FrontendAction.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

namespace sconce {
namespace {

class ScopeNarrower : public clang::ASTConsumer {
 public:
  void HandleTranslationUnit(clang::ASTContext& context) override {
    const clang::SourceManager& sources = context.getSourceManager();
    std::vector<clang::Decl*> ours;
    for (clang::Decl* decl : context.getTranslationUnitDecl()->noload_decls()) {
      const clang::SourceLocation place = decl->getLocation();
      if (place.isValid() && !sources.isInSystemHeader(place)) {
        ours.push_back(decl);
      }
    }
    context.setTraversalScope(ours);
  }
};

class SkipSystemHeaders : public clang::PluginASTAction {
 public:
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(
      clang::CompilerInstance&, llvm::StringRef) override {
    return std::make_unique<ScopeNarrower>();
  }

  bool ParseArgs(const clang::CompilerInstance&,
                 const std::vector<std::string>&) override {
    return true;
  }

  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<SkipSystemHeaders> kRegistration(
    "skip-system-headers", "Hides system headers from AST traversals");

}  // namespace
}  // namespace sconce
